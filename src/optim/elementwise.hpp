// Turns an elementwise rule (see rule.hpp) into an Algorithm: vector loops on the host, and tensor
// operations elsewhere.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "core/float_env.hpp"
#include "core/simd.hpp"
#include "optim/rule.hpp"

namespace ftorch::optim {

// What comes before every rule's formula. In a loop, factors of 0 and 1 cost less than variants.
template <class Real>
struct Preamble {
  Real sign, decay, shrink;

  explicit Preamble(const Rule& rule)
      : sign(rule.maximize ? -1 : 1),
        decay(rule.decoupled_weight_decay ? 0 : rule.weight_decay),
        shrink(rule.decoupled_weight_decay ? 1 - rule.learning_rate * rule.weight_decay : 1) {}
};

// The rule's loop over one kind of real.
template <class Rule, class Real>
class HostLoop {
 public:
  explicit HostLoop(const Rule& rule)
      : rule_(rule), contiguous_(loop_for(rule.variant(), kEveryVariant)) {}

  void run(const HostUpdate& update, int64_t begin, int64_t end) {
    // Parameters are nearly always at the same step, and its factors cost as much as a small loop.
    if (!step_ || update.counters != counters_) {
      counters_ = update.counters;
      step_ = {Preamble<Real>(rule_), {rule_, counters_}};
    }
    const int64_t parameter_stride = update.loop.run_strides()[1];
    const int64_t gradient_stride = update.loop.run_strides()[2];
    update.loop.for_each_run(begin, end, [&](const auto& offsets, int64_t count) {
      Real* parameter = static_cast<Real*>(update.parameter) + offsets[1];
      const Real* gradient = static_cast<const Real*>(update.gradient) + offsets[2];
      if (parameter_stride == 1 && gradient_stride == 1) {
        contiguous_(*step_, count, parameter, gradient, update, offsets[0]);
        return;
      }
      constexpr int64_t kBlock = 256;
      alignas(64) Real p[kBlock], g[kBlock];
      for (int64_t start = 0; start < count; start += kBlock) {
        const int64_t length = std::min(kBlock, count - start);
        for (int64_t i = 0; i < length; ++i) p[i] = parameter[(start + i) * parameter_stride];
        for (int64_t i = 0; i < length; ++i) g[i] = gradient[(start + i) * gradient_stride];
        contiguous_(*step_, length, p, g, update, offsets[0] + start);
        for (int64_t i = 0; i < length; ++i) parameter[(start + i) * parameter_stride] = p[i];
      }
    });
  }

 private:
  struct Step {
    Preamble<Real> preamble;
    typename Rule::template Step<Real> formula;
  };
  using Contiguous = void (*)(const Step&, int64_t, Real*, const Real*, const HostUpdate&, int64_t);
  static constexpr std::make_integer_sequence<unsigned, Rule::kVariants> kEveryVariant{};

  template <unsigned kVariant>
  static void contiguous(const Step& shared_step, int64_t count, Real* parameter,
                         const Real* gradient, const HostUpdate& update, int64_t state_offset) {
    constexpr StateNames kNames = Rule::names(kVariant);
    constexpr bool kFirst = kNames[0], kSecond = kNames[1], kThird = kNames[2];
    const auto [preamble, formula] = shared_step;  // local copies stay in registers
    const auto state = [&](bool is_used, size_t slot) {
      return is_used ? static_cast<Real*>(update.states[slot]) + state_offset : nullptr;
    };
    Real *first = state(kFirst, 0), *second = state(kSecond, 1), *third = state(kThird, 2);
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      const Real decayed = preamble.decay == 0 ? 0 : parameter[i];  // 0 times infinity is NaN
      const Real g = preamble.sign * gradient[i] + preamble.decay * decayed;
      Real p = preamble.shrink * parameter[i];
      Real a = kFirst ? first[i] : 0;
      Real b = kSecond ? second[i] : 0;
      Real c = kThird ? third[i] : 0;
      formula(kVariant, p, g, a, b, c);
      parameter[i] = p;
      if (kFirst) first[i] = a;
      if (kSecond) second[i] = b;
      if (kThird) third[i] = c;
    }
  }

  template <unsigned... kVariants>
  static Contiguous loop_for(unsigned variant, std::integer_sequence<unsigned, kVariants...>) {
    static const Contiguous loops[] = {simd::widest<&contiguous<kVariants>>()...};
    return loops[variant];
  }

  const Rule& rule_;
  Contiguous contiguous_;
  Counters counters_;
  std::optional<Step> step_;
};

template <class Rule>
class Elementwise final : public Rule {
 public:
  std::unique_ptr<Hyperparameters> clone() const override {
    return std::make_unique<Elementwise>(*this);
  }

  StateNames state_names(const at::Tensor&) const override { return Rule::names(this->variant()); }
  StateNames possible_names(const at::Tensor&) const override {
    return Rule::names(Rule::kVariants - 1);
  }

  void update_on_host(std::span<const HostUpdate> updates, int64_t begin,
                      int64_t end) const override {
    // Moments decay into subnormals wherever a gradient stays zero.
    const FlushSubnormals flush(this->may_flush_subnormals());
    HostLoop<Rule, float> singles(*this);
    HostLoop<Rule, double> doubles(*this);
    for (const HostUpdate& update : updates) {
      const int64_t first = std::max<int64_t>(begin, 0);
      const int64_t last = std::min(end, update.loop.size());
      if (first < last) {
        update.is_double ? doubles.run(update, first, last) : singles.run(update, first, last);
      }
      begin -= update.loop.size();
      end -= update.loop.size();
    }
  }

  void update_tensors(at::Tensor& value, const at::Tensor& gradient, StateTensors& state,
                      const Counters& counters) const override {
    const Preamble<double> preamble(*this);  // the caller has applied the sign
    const at::Tensor g = preamble.decay == 0 ? gradient : gradient + preamble.decay * value;
    if (preamble.shrink != 1) value = preamble.shrink * value;
    const typename Rule::template Step<double> formula(*this, counters);
    formula(this->variant(), value, g, state[0], state[1], state[2]);
  }
};

}  // namespace ftorch::optim
