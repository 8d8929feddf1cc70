// Adadelta (Zeiler, 2012), as in torch.optim:
//   v = rho v + (1 - rho) g^2
//   d = sqrt((u + eps) / (v + eps)) g
//   u = rho u + (1 - rho) d^2
//   p = p - learning_rate d
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Adadelta : AdaptiveRule {
  double rho = 0.9;

  Adadelta() : AdaptiveRule(1, 1e-6) {}
  Options options() override { return AdaptiveRule::options() + Options{{"rho", rho, kFraction}}; }

  static constexpr StateNames names(unsigned) { return {"square_avg", "acc_delta"}; }

  template <class Real>
  struct Step {
    Decaying<Real> average;
    Real rate, eps;

    Step(const Adadelta& rule, const Counters&)
        : average(rule.rho), rate(rule.learning_rate), eps(rule.eps) {}

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& v, Value& u, Value&) const {
      average.add_square(v, g);
      const Value delta = sqrt((u + eps) / (v + eps)) * g;
      average.add_square(u, delta);
      p = p - rate * delta;
    }
  };
};

}  // namespace ftorch::optim
