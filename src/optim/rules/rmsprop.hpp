// RMSprop (Hinton, 2012; centered by Graves, 2013), as in torch.optim:
//   v = alpha v + (1 - alpha) g^2; if centered, m = alpha m + (1 - alpha) g, and otherwise m = 0
//   b = momentum b + g / (sqrt(v - m^2) + eps)
//   p = p - learning_rate b
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct RmsProp : AdaptiveRule {
  double alpha = 0.99;
  double momentum = 0;
  double centered = 0;

  RmsProp() : AdaptiveRule(1e-2, 1e-8) {}
  Options options() override {
    return AdaptiveRule::options() + Options{{"alpha", alpha, kFraction},
                                             {"momentum", momentum, kNonNegative},
                                             {"centered", centered, kFlag}};
  }
  double* cycled_momentum() override { return &momentum; }

  enum : unsigned { kMomentum = 1, kCentered = 2, kVariants = 4 };
  unsigned variant() const { return kMomentum * (momentum != 0) | kCentered * (centered != 0); }
  static constexpr StateNames names(unsigned variant) {
    return {"square_avg", variant & kMomentum ? "momentum_buffer" : nullptr,
            variant & kCentered ? "grad_avg" : nullptr};
  }

  template <class Real>
  struct Step {
    Decaying<Real> average;
    Real rate, momentum, eps;

    Step(const RmsProp& rule, const Counters&)
        : average(rule.alpha), rate(rule.learning_rate), momentum(rule.momentum), eps(rule.eps) {}

    template <class Value>
    void operator()(unsigned variant, Value& p, Value g, Value& v, Value& buffer, Value& m) const {
      average.add_square(v, g);
      Value variance = v;
      if (variant & kCentered) {
        average.add(m, g);
        variance = abs(v - m * m);  // rounding can make it negative under a steady gradient
      }
      g = g / (sqrt(variance) + eps);
      if (variant & kMomentum) g = buffer = momentum * buffer + g;
      p = p - rate * g;
    }
  };
};

}  // namespace ftorch::optim
