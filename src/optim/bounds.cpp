#include "optim/bounds.hpp"

#include <ATen/ops/full_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>

#include <cmath>

#include "tensor/describe.hpp"
#include "tree/changes.hpp"

namespace ftorch::optim {
namespace {

// In real64 on the host. `none` is the infinity that stands for no bound.
at::Tensor exact_bound(const at::Tensor& given, const at::Tensor& variable, double none,
                       const char* name) {
  if (!given.defined()) return at::scalar_tensor(none, at::kDouble);
  const at::Tensor bound = conform(given, given.dim() == 0 ? given.sizes() : variable.sizes(),
                                   at::kDouble, at::kCPU, name, "the parameter");
  FTORCH_REQUIRE(!bound.isnan().logical_or(bound.eq(-none)).any().item<bool>(), name,
                 " holds NaN or ", -none);
  return bound;
}

at::Tensor round_towards(const at::Tensor& exact, at::ScalarType kind, double direction) {
  const at::Tensor nearest = exact.to(kind);
  const at::Tensor widened = nearest.to(at::kDouble);
  return at::where(direction > 0 ? widened.lt(exact) : widened.gt(exact),
                   nearest.nextafter(at::full_like(nearest, direction)), nearest);
}

}  // namespace

Bounds::Bounds(const at::Tensor& variable, const at::Tensor& lower, const at::Tensor& upper) {
  if (!lower.defined() && !upper.defined()) return;
  FTORCH_REQUIRE(variable.is_floating_point(), "only a real parameter can have bounds, not ",
                 describe(variable));
  const at::Tensor low = exact_bound(lower, variable, -INFINITY, "the lower bound");
  const at::Tensor high = exact_bound(upper, variable, INFINITY, "the upper bound");
  const at::Tensor is_crossed = low.gt(high);
  FTORCH_REQUIRE(!is_crossed.any().item<bool>(), "the lower bound ",
                 low.masked_select(is_crossed)[0].item<double>(), " is above the upper bound ",
                 high.masked_select(is_crossed)[0].item<double>());
  const at::ScalarType kind = variable.scalar_type();
  const at::Tensor inner_low = round_towards(low, kind, INFINITY);
  const at::Tensor inner_high = round_towards(high, kind, -INFINITY);
  // Equal bounds fix an element, even at a value that its kind cannot hold.
  const at::Tensor is_empty = inner_low.gt(inner_high);
  lower_ = at::where(is_empty, low.to(kind), inner_low).to(variable.device());
  upper_ = at::where(is_empty, low.to(kind), inner_high).to(variable.device());
}

bool Bounds::operator==(const Bounds& other) const {
  if (!*this || !other) return !*this && !other;
  return lower_.equal(other.lower_) && upper_.equal(other.upper_);
}

void Bounds::project(Cell& parameter) const {
  if (*this) parameter.store(value_of(parameter).clamp(lower_, upper_), /*is_new=*/true);
}

}  // namespace ftorch::optim
