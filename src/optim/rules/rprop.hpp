// Resilient backpropagation (Riedmiller and Braun, 1993), as torch.optim.Rprop. An element's step
// size s starts at the learning rate. It grows by eta_plus while the gradient keeps its sign. When
// the sign changes, it shrinks by eta_minus and the gradient counts as 0.
//   p = p - sign(g) s, with s held from step_size_min to step_size_max
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct Rprop : Rule {
  double eta_minus = 0.5;
  double eta_plus = 1.2;
  double step_size_min = 1e-6;
  double step_size_max = 50;

  Rprop() : Rule(1e-2) {}
  Options options() override {
    return Rule::options() + Options{{"eta_minus", eta_minus, kPositive},
                                     {"eta_plus", eta_plus, kPositive},
                                     {"step_size_min", step_size_min, kNonNegative},
                                     {"step_size_max", step_size_max, kNonNegative}};
  }
  void check() const override {
    FTORCH_REQUIRE(eta_minus < 1 && eta_plus > 1, "eta_minus must be below 1 and eta_plus above, ",
                   "but they are ", eta_minus, " and ", eta_plus);
    FTORCH_REQUIRE(step_size_min <= step_size_max, "step_size_min is ", step_size_min,
                   ", above the step_size_max of ", step_size_max);
  }

  static constexpr StateNames names(unsigned) { return {"prev", "step_size"}; }
  at::Tensor new_state(size_t slot, at::Tensor zeros) const override {
    return slot == 1 ? zeros.fill_(learning_rate) : zeros;
  }
  // The sign of a subnormal product counts.
  bool may_flush_subnormals() const { return false; }

  template <class Real>
  struct Step {
    Real shrink, grow, least, most;

    Step(const Rprop& rule, const Counters&)
        : shrink(rule.eta_minus),
          grow(rule.eta_plus),
          least(rule.step_size_min),
          most(rule.step_size_max) {}

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& previous, Value& size, Value&) const {
      const Value agreement = g * previous;
      size = choose(agreement > 0, grow * size, choose(agreement < 0, shrink * size, size));
      size = choose(size > least, size, least);
      size = choose(size < most, size, most);
      previous = choose(agreement >= 0, g, 0);
      p = p - sign(previous) * size;
    }
  };
};

}  // namespace ftorch::optim
