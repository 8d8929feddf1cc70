// Schedules that go up and down, as in torch.optim.lr_scheduler.
#pragma once

#include "scheduler/decays.hpp"

namespace ftorch::scheduler {

// Loshchilov and Hutter (2017).
struct WarmRestarts final : Schedule {
  double t_0 = kUnset, t_mult = 1, eta_min = 0;

  Options options() override {
    return {{"T_0", t_0, kPositiveCount},
            {"T_mult", t_mult, kPositiveCount},
            {"eta_min", eta_min, kNonNegative}};
  }
  Setting at(const Moment& now) const override {
    double period = t_0, elapsed = t_mult == 1 ? std::fmod(now.epoch, t_0) : now.epoch;
    for (; elapsed >= period; period *= t_mult) elapsed -= period;
    return {std::lerp(eta_min, now.initial_rate, cosine_fall(elapsed / period))};
  }
};

// One value for all groups, or one for each.
struct PerGroup {
  const char* name;
  std::vector<double> values = {};

  Option option() { return {name, values, kNonNegative}; }
  void check(size_t group_count) const {
    FTORCH_REQUIRE(values.size() == 1 || values.size() == group_count, name, " has ",
                   counted(values.size(), "value"), ", but the optimizer has ",
                   counted(group_count, "group"));
  }
  double operator[](size_t group) const {
    if (group >= values.size()) check(group + 1);
    return values[values.size() == 1 ? 0 : group];
  }
};

// The momentum falls as the rate rises.
struct MomentumCycle : Schedule {
  PerGroup max_lr{"max_lr"};
  double cycle_momentum = 1, base_momentum, max_momentum;

  MomentumCycle(double base, double most) : base_momentum(base), max_momentum(most) {}
  Options options() override {
    return {max_lr.option(),
            {"cycle_momentum", cycle_momentum, kFlag},
            {"base_momentum", base_momentum, kBelowOne},
            {"max_momentum", max_momentum, kBelowOne}};
  }
  bool cycles_momentum() const override { return cycle_momentum; }

  // `height` is 1 where the rate is max_lr.
  Setting setting(double rate, double height) const {
    if (!cycle_momentum) return {rate};
    return {rate, std::lerp(max_momentum, base_momentum, height)};
  }
};

// Smith (2017).
struct Cyclic final : MomentumCycle {
  PerGroup base_lr{"base_lr"};
  double step_size_up = 2000, step_size_down = kUnset, mode = 0, gamma = 1;

  Cyclic() : MomentumCycle(0.8, 0.9) {}
  Options options() override {
    return MomentumCycle::options() +
           Options{base_lr.option(),
                   {"step_size_up", step_size_up, kPositiveCount},
                   {"step_size_down", step_size_down, kCount},
                   {"mode", mode, Choices{"triangular", "triangular2", "exp_range"}},
                   {"gamma", gamma, kFraction}};
  }
  void complete(size_t group_count) override {
    base_lr.check(group_count);
    max_lr.check(group_count);
    if (std::isnan(step_size_down)) step_size_down = step_size_up;
  }
  Setting at(const Moment& now) const override {
    const double period = step_size_up + step_size_down, elapsed = std::fmod(now.epoch, period);
    double height =
        elapsed <= step_size_up ? elapsed / step_size_up : (period - elapsed) / step_size_down;
    if (mode == 1) height *= std::exp2((elapsed - now.epoch) / period);
    if (mode == 2) height *= std::pow(gamma, now.epoch);
    return setting(std::lerp(base_lr[now.group], max_lr[now.group], height), height);
  }
};

// Smith and Topin (2019).
struct OneCycle final : MomentumCycle {
  double total_steps = kUnset, epochs = kUnset, steps_per_epoch = kUnset;
  double pct_start = 0.3, anneal_strategy = 0, div_factor = 25, final_div_factor = 1e4;
  double three_phase = 0;

  OneCycle() : MomentumCycle(0.85, 0.95) {}
  Options options() override {
    return MomentumCycle::options() +
           Options{{"total_steps", total_steps, kPositiveCount},
                   {"epochs", epochs, kPositiveCount},
                   {"steps_per_epoch", steps_per_epoch, kPositiveCount},
                   {"pct_start", pct_start, kFraction},
                   {"anneal_strategy", anneal_strategy, Choices{"cos", "linear"}},
                   {"div_factor", div_factor, kPositive},
                   {"final_div_factor", final_div_factor, kPositive},
                   {"three_phase", three_phase, kFlag}};
  }
  void complete(size_t group_count) override {
    max_lr.check(group_count);
    if (std::isnan(total_steps)) total_steps = epochs * steps_per_epoch;
    FTORCH_REQUIRE(!std::isnan(total_steps), "give total_steps, or epochs and steps_per_epoch");
    epochs = 1;
    steps_per_epoch = total_steps;
  }
  Setting at(const Moment& now) const override {
    FTORCH_REQUIRE(now.epoch <= total_steps, "the schedule has ended: total_steps is ",
                   static_cast<int64_t>(total_steps));
    struct Corner {
      double step, rate, height;
    };
    const double peak = max_lr[now.group], first = peak / div_factor;
    const Corner start{0, first, 0}, top{pct_start * total_steps - 1, peak, 1};
    const Corner foot = three_phase ? Corner{2 * top.step, first, 0} : top;
    const Corner end{total_steps - 1, first / final_div_factor, 0};
    const auto [from, to] = now.epoch <= top.step    ? std::pair(start, top)
                            : now.epoch <= foot.step ? std::pair(top, foot)
                                                     : std::pair(foot, end);
    const double part = to.step == from.step ? 1 : (now.epoch - from.step) / (to.step - from.step);
    const double eased = anneal_strategy == 0 ? 1 - cosine_fall(part) : part;
    // A loop's last call is one past the end, where a straight line leaves the allowed range.
    const double inside = std::min(eased, 1.0);
    return setting(std::lerp(from.rate, to.rate, inside),
                   std::lerp(from.height, to.height, inside));
  }
};

}  // namespace ftorch::scheduler
