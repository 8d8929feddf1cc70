// The formulas behind the header's table of operations, by topic. Each function returns an
// undefined tensor for an operation that is not one of its own.
#pragma once

#include "operations/operands.hpp"

namespace ftorch {

at::Tensor arithmetic(int32_t operation, Operands& in);
at::Tensor elementwise(int32_t operation, Operands& in);
at::Tensor reduction(int32_t operation, Operands& in);
at::Tensor rearrangement(int32_t operation, Operands& in);
at::Tensor linear_algebra(int32_t operation, Operands& in);
at::Tensor creation(int32_t operation, Operands& in);

// Integers become real64. PyTorch would take float32, which holds only 24 bits of them.
inline at::Tensor as_real(at::Tensor x) {
  return at::isIntegralType(x.scalar_type(), /*includeBool=*/true) ? x.to(at::kDouble) : x;
}

// Calls check(lowest, highest) on the elements, for the sake of a clear message. A replay on the
// host skips this, since libtorch's own checks are safe there. A GPU would stop on an assertion
// that ends its whole context, so there a replay pauses for it.
using ExtremesCheck = std::function<void(const at::Scalar& lowest, const at::Scalar& highest)>;
void check_extremes(const at::Tensor& x, ExtremesCheck check);

}  // namespace ftorch
