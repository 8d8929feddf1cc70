// The vocabulary of elementwise update rules. A rule is a struct that holds its options, with:
//   kOptions     their names and ranges
//   check()      fails if they contradict each other
//   kStateNames  as in torch.optim; state_count(variant) says how many of them are in use
//   variant()    bits that switch terms of the formula on, below kVariants. Each combination is
//                compiled apart, so that no loop holds a branch.
//   may_flush_subnormals()
//   Step<Real>   built from the rule and the 1-based step number; its call operator is the formula,
//                written for both scalars and tensors.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <cmath>
#include <concepts>

#include "core/error.hpp"

namespace ftorch::optim {

struct Range {
  bool (*contains)(double value);  // false for NaN
  const char* description;
};

constexpr Range kFinite{[](double x) { return std::isfinite(x); }, "finite"};
constexpr Range kNonNegative{[](double x) { return std::isfinite(x) && x >= 0; },
                             "finite and at least 0"};
constexpr Range kBelowOne{[](double x) { return x >= 0 && x < 1; }, "at least 0 and below 1"};
constexpr Range kFlag{[](double x) { return x == 0 || x == 1; }, "0 or 1"};

template <class Rule>
struct Option {
  const char* name;
  double Rule::* member;
  Range range;
};

template <std::floating_point Real>
Real square_root(Real x) {
  return std::sqrt(x);
}
inline at::Tensor square_root(const at::Tensor& x) {
  return x.sqrt();
}

// NaN if either is, as in PyTorch.
template <std::floating_point Real>
Real larger(Real x, Real y) {
  return (x > y) | (x != x) ? x : y;
}
inline at::Tensor larger(const at::Tensor& x, const at::Tensor& y) {
  return x.maximum(y);
}

}  // namespace ftorch::optim
