// Stochastic gradient descent, as torch.optim.SGD:
//   b = momentum b + (1 - dampening) g, and b = g on the first step with momentum
//   p = p - learning_rate (g + momentum b with Nesterov; otherwise b)
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Sgd : Rule {
  double momentum = 0;
  double dampening = 0;
  double nesterov = 0;

  Sgd() : Rule(1e-3) {}
  Options options() override {
    return Rule::options() + Options{{"momentum", momentum, kNonNegative},
                                     decay_option(),
                                     {"dampening", dampening, kFinite},
                                     {"nesterov", nesterov, kFlag}};
  }
  void check() const override {
    FTORCH_REQUIRE(!nesterov || (momentum > 0 && dampening == 0),
                   "nesterov needs a momentum above 0 and no dampening, but momentum is ", momentum,
                   " and dampening is ", dampening);
  }
  double* cycled_momentum() override { return &momentum; }

  enum : unsigned { kMomentum = 1, kNesterov = 2, kVariants = 4 };
  unsigned variant() const { return kMomentum * (momentum != 0) | kNesterov * (nesterov != 0); }
  static constexpr StateNames names(unsigned variant) {
    return {variant & kMomentum ? "momentum_buffer" : nullptr};
  }
  // Momentum may be switched on after the first step.
  ScalarNames scalar_names() const override { return {"has_momentum"}; }
  Counters next_counters(const Counters& before) const override {
    return {before.step + 1, {momentum != 0 ? 1 : before.scalars[0]}};
  }

  template <class Real>
  struct Step {
    Real rate, momentum, gain;

    Step(const Sgd& rule, const Counters& before)
        : rate(rule.learning_rate),
          momentum(rule.momentum),
          gain(before.scalars[0] != 0 ? 1 - rule.dampening : 1) {}

    template <class Value>
    void operator()(unsigned variant, Value& p, Value g, Value& buffer, Value&, Value&) const {
      if (variant & kMomentum) {
        buffer = momentum * buffer + gain * g;
        g = variant & kNesterov ? g + momentum * buffer : buffer;
      }
      p = p - rate * g;
    }
  };
};

}  // namespace ftorch::optim
