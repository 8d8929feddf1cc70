// The vocabulary of elementwise update rules. A rule is a struct that extends Rule with its options
// and with:
//   variant()       bits that switch terms of the formula on, below kVariants. Each combination is
//                   compiled apart, so that no loop holds a branch.
//   names(variant)  the state in use
//   Step<Real>      built from the rule and the counters before the step; its call operator is the
//                   formula, written for both scalars and tensors.
// The formula gets the gradient g and the parameter p after `maximize` and weight decay:
//   g = gradient + weight_decay p, or if decoupled, p = (1 - learning_rate weight_decay) p
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/abs.h>
#include <ATen/ops/sign.h>
#include <ATen/ops/sqrt.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <concepts>

#include "optim/algorithm.hpp"

namespace ftorch::optim {

struct Rule : Algorithm {
  double decoupled_weight_decay = 0;

  explicit Rule(double default_rate) {
    learning_rate = default_rate;
    fused = 1;
  }
  Options options() override { return Algorithm::options() + Options{{"fused", fused, kFlag}}; }
  Option decay_option() { return {"weight_decay", weight_decay, kNonNegative}; }
  Option decoupling_option() { return {"decoupled_weight_decay", decoupled_weight_decay, kFlag}; }

  static constexpr unsigned kVariants = 1;
  unsigned variant() const { return 0; }
  bool may_flush_subnormals() const { return true; }
};

// A rule that divides by a statistic of the gradient, guarded by eps.
struct AdaptiveRule : Rule {
  double eps;

  AdaptiveRule(double default_rate, double default_eps) : Rule(default_rate), eps(default_eps) {}
  Options options() override {
    return Rule::options() + Options{{"eps", eps, kNonNegative}, decay_option()};
  }
  // The root of a subnormal statistic matters only beside a vanishing eps.
  bool may_flush_subnormals() const { return eps >= 1e-15; }
};

// An exponential moving average.
template <class Real>
struct Decaying {
  Real kept, gain;

  explicit Decaying(double decay) : kept(decay), gain(1 - decay) {}
  template <class Value>
  void add(Value& average, const Value& x) const {
    average = kept * average + gain * x;
  }
  template <class Value>
  void add_square(Value& average, const Value& x) const {
    average = kept * average + gain * x * x;
  }
};

using std::abs, std::sqrt;  // for tensors, at:: has these and sign

// NaN if either is, as in PyTorch.
template <std::floating_point Real>
Real larger(Real x, Real y) {
  return (x > y) | (x != x) ? x : y;
}
inline at::Tensor larger(const at::Tensor& x, const at::Tensor& y) {
  return x.maximum(y);
}

// In a form that GCC vectorizes.
template <std::floating_point Real>
Real sign(Real x) {
  return x == 0 ? x : std::copysign(Real{1}, x);
}

template <std::floating_point Real>
Real choose(bool condition, Real x, std::type_identity_t<Real> y) {
  return condition ? x : y;
}
template <class Other>
at::Tensor choose(const at::Tensor& condition, const at::Tensor& x, const Other& y) {
  return at::where(condition, x, y);
}

}  // namespace ftorch::optim
