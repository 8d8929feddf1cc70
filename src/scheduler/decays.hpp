// Schedules that decay or warm up, as in torch.optim.lr_scheduler.
#pragma once

#include <algorithm>
#include <numbers>

#include "scheduler/schedule.hpp"

namespace ftorch::scheduler {

using namespace optim;

constexpr Range kFactor{[](double x) { return x > 0 && x <= 1; }, "above 0 and at most 1"};

// From 1 down to 0, as `fraction` goes from 0 to 1.
inline double cosine_fall(double fraction) {
  return (1 + std::cos(std::numbers::pi * fraction)) / 2;
}

struct Step final : Schedule {
  double step_size = kUnset, gamma = 0.1;

  Options options() override {
    return {{"step_size", step_size, kPositiveCount}, {"gamma", gamma, kNonNegative}};
  }
  Setting at(const Moment& now) const override {
    const bool is_due = now.epoch > 0 && now.epoch % static_cast<int64_t>(step_size) == 0;
    return {is_due ? now.rate * gamma : now.rate};
  }
};

struct MultiStep final : Schedule {
  std::vector<double> milestones;
  double gamma = 0.1;

  Options options() override {
    return {{"milestones", milestones, kCount}, {"gamma", gamma, kNonNegative}};
  }
  void complete(size_t) override { std::ranges::sort(milestones); }
  Setting at(const Moment& now) const override {
    const auto due = std::ranges::equal_range(milestones, static_cast<double>(now.epoch));
    return {now.rate * std::pow(gamma, due.size())};
  }
};

struct Constant final : Schedule {
  double factor = 1.0 / 3, total_iters = 5;

  Options options() override {
    return {{"factor", factor, kFactor}, {"total_iters", total_iters, kPositiveCount}};
  }
  Setting at(const Moment& now) const override {
    return {now.rate * (now.epoch == 0 ? factor : now.epoch == total_iters ? 1 / factor : 1)};
  }
};

struct Linear final : Schedule {
  double start_factor = 1.0 / 3, end_factor = 1, total_iters = 5;

  Options options() override {
    return {{"start_factor", start_factor, kFactor},
            {"end_factor", end_factor, kFraction},
            {"total_iters", total_iters, kPositiveCount}};
  }
  Setting at(const Moment& now) const override {
    const auto factor = [&](int64_t epoch) {
      return epoch < 0 ? 1 : std::lerp(start_factor, end_factor, epoch / total_iters);
    };
    if (now.epoch > total_iters) return {now.rate};
    return {now.rate * (factor(now.epoch) / factor(now.epoch - 1))};
  }
};

struct Exponential final : Schedule {
  double gamma = kUnset;

  Options options() override { return {{"gamma", gamma, kNonNegative}}; }
  Setting at(const Moment& now) const override {
    return {now.epoch == 0 ? now.rate : now.rate * gamma};
  }
};

struct Polynomial final : Schedule {
  double total_iters = 5, power = 1;

  Options options() override {
    return {{"total_iters", total_iters, kPositiveCount}, {"power", power, kNonNegative}};
  }
  Setting at(const Moment& now) const override {
    if (now.epoch == 0 || now.epoch > total_iters) return {now.rate};
    const double left = total_iters - now.epoch;
    return {now.rate * std::pow(left / (left + 1), power)};
  }
};

// Loshchilov and Hutter (2017). After T_max steps the rate climbs back.
struct Cosine final : Schedule {
  double t_max = kUnset, eta_min = 0;

  Options options() override {
    return {{"T_max", t_max, kPositiveCount}, {"eta_min", eta_min, kNonNegative}};
  }
  Setting at(const Moment& now) const override {
    if (now.epoch == 0) return {now.rate};
    const double height = cosine_fall(now.epoch / t_max);
    const double last_height = cosine_fall((now.epoch - 1) / t_max);
    if (last_height == 0) return {now.rate + (now.initial_rate - eta_min) * height};
    return {height / last_height * (now.rate - eta_min) + eta_min};
  }
};

struct Plateau final : Schedule {
  double mode = 0, factor = 0.1, patience = 10, threshold = 1e-4, threshold_mode = 0;
  double cooldown = 0, min_lr = 0, eps = 1e-8;
  double best = kUnset, num_bad_epochs = 0, cooldown_counter = 0;
  bool is_due = false;

  Options options() override {
    return {{"mode", mode, Choices{"min", "max"}},
            {"factor", factor, kBelowOne},
            {"patience", patience, kCount},
            {"threshold", threshold, kNonNegative},
            {"threshold_mode", threshold_mode, Choices{"rel", "abs"}},
            {"cooldown", cooldown, kCount},
            {"min_lr", min_lr, kNonNegative},
            {"eps", eps, kNonNegative}};
  }
  void complete(size_t) override { best = mode == 0 ? INFINITY : -INFINITY; }
  Options state() override {
    return {{"best", best, Range{[](double x) { return !std::isnan(x); }, "a number"}},
            {"num_bad_epochs", num_bad_epochs, kCount},
            {"cooldown_counter", cooldown_counter, kCount}};
  }

  bool needs_metric() const override { return true; }
  void observe(double metric) override {
    const double margin = mode == 0 ? -threshold : threshold;
    const double bar = threshold_mode == 0 ? best * (1 + margin) : best + margin;
    const bool is_better = mode == 0 ? metric < bar : metric > bar;
    if (is_better) best = metric;
    num_bad_epochs = is_better || cooldown_counter > 0 ? 0 : num_bad_epochs + 1;
    is_due = num_bad_epochs > patience;
    cooldown_counter = is_due ? cooldown : std::max(cooldown_counter - 1, 0.0);
    if (is_due) num_bad_epochs = 0;
  }
  Setting at(const Moment& now) const override {
    const double reduced = std::max(now.rate * factor, min_lr);
    return {is_due && now.rate - reduced > eps ? reduced : now.rate};
  }
};

}  // namespace ftorch::scheduler
