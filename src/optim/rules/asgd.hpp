// Averaged stochastic gradient descent (Polyak and Juditsky, 1992), as torch.optim.ASGD:
//   p = (1 - lambd eta) p - eta g
//   a = a + mu (p - a)
// After step t, eta = learning_rate / (1 + lambd learning_rate t)^alpha and mu = 1 / max(1, t -
// t0).
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Asgd : Rule {
  double lambd = 1e-4;
  double alpha = 0.75;
  double t0 = 1e6;

  Asgd() : Rule(1e-2) {}
  Options options() override {
    return Rule::options() + Options{{"lambd", lambd, kNonNegative},
                                     {"alpha", alpha, kFinite},
                                     {"t0", t0, kFinite},
                                     decay_option()};
  }

  static constexpr StateNames names(unsigned) { return {"ax"}; }
  ScalarNames scalar_names() const override { return {"eta", "mu"}; }
  Counters first_counters() const override { return {0, {learning_rate, 1}}; }
  Counters next_counters(const Counters& before) const override {
    const int64_t t = before.step + 1;
    return {t,
            {learning_rate / std::pow(1 + lambd * learning_rate * t, alpha),
             1 / std::max(1.0, t - t0)}};
  }

  template <class Real>
  struct Step {
    Real eta, mu, shrink;

    Step(const Asgd& rule, const Counters& before)
        : eta(before.scalars[0]),
          mu(before.scalars[1]),
          shrink(1 - rule.lambd * before.scalars[0]) {}

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& average, Value&, Value&) const {
      p = shrink * p - eta * g;
      average = mu == 1 ? p : average + mu * (p - average);
    }
  };
};

}  // namespace ftorch::optim
