// Adagrad (Duchi, Hazan and Singer, 2011), as in torch.optim. At step t:
//   s = s + g^2
//   p = p - learning_rate / (1 + (t - 1) lr_decay) g / (sqrt(s) + eps)
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Adagrad : AdaptiveRule {
  double lr_decay = 0;
  double initial_accumulator_value = 0;

  Adagrad() : AdaptiveRule(1e-2, 1e-10) {}
  Options options() override {
    return AdaptiveRule::options() +
           Options{{"lr_decay", lr_decay, kNonNegative},
                   {"initial_accumulator_value", initial_accumulator_value, kNonNegative}};
  }

  static constexpr StateNames names(unsigned) { return {"sum"}; }
  at::Tensor new_state(size_t, at::Tensor zeros) const override {
    return zeros.fill_(initial_accumulator_value);
  }

  template <class Real>
  struct Step {
    Real rate, eps;

    Step(const Adagrad& rule, const Counters& before)
        : rate(rule.learning_rate / (1 + before.step * rule.lr_decay)), eps(rule.eps) {}

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& sum, Value&, Value&) const {
      sum = sum + g * g;
      p = p - rate * g / (sqrt(sum) + eps);
    }
  };
};

}  // namespace ftorch::optim
