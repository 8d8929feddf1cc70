// Stochastic gradient descent, as torch.optim.SGD:
//   g = gradient + weight_decay p
//   b = momentum b + (1 - dampening) g, and b = g on the first step
//   p = p - learning_rate (g + momentum b with Nesterov; otherwise b)
#pragma once

#include <array>

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  double dampening = 0;
  double nesterov = 0;

  static constexpr Option<Sgd> kOptions[] = {
      {"learning_rate", &Sgd::learning_rate, kNonNegative},
      {"momentum", &Sgd::momentum, kNonNegative},
      {"weight_decay", &Sgd::weight_decay, kNonNegative},
      {"dampening", &Sgd::dampening, kFinite},
      {"nesterov", &Sgd::nesterov, kFlag},
  };
  void check() const {
    FTORCH_REQUIRE(!nesterov || (momentum > 0 && dampening == 0),
                   "nesterov needs a momentum above 0 and no dampening, but momentum is ", momentum,
                   " and dampening is ", dampening);
  }

  enum : unsigned { kDecay = 1, kMomentum = 2, kNesterov = 4, kVariants = 8 };
  unsigned variant() const {
    return kDecay * (weight_decay != 0) | kMomentum * (momentum != 0) | kNesterov * (nesterov != 0);
  }

  static constexpr std::array kStateNames{"momentum_buffer"};
  static constexpr size_t state_count(unsigned variant) { return variant & kMomentum ? 1 : 0; }
  bool may_flush_subnormals() const { return true; }

  template <class Real>
  struct Step {
    Real rate, momentum, decay, gain;

    Step(const Sgd& rule, int64_t step)
        : rate(rule.learning_rate),
          momentum(rule.momentum),
          decay(rule.weight_decay),
          gain(step == 1 ? 1 : 1 - rule.dampening) {}

    template <class Value>
    void operator()(unsigned variant, Value& p, Value g, Value& buffer, Value&, Value&) const {
      if (variant & kDecay) g = g + decay * p;
      if (variant & kMomentum) {
        buffer = momentum * buffer + gain * g;
        g = variant & kNesterov ? g + momentum * buffer : buffer;
      }
      p = p - rate * g;
    }
  };
};

}  // namespace ftorch::optim
