// Products of vectors and matrices, and linear systems.
#include <ATen/ops/linalg_solve.h>

#include <utility>

#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

std::pair<at::Tensor, at::Tensor> in_one_kind(Operands& in) {
  at::Tensor a = in(0, "first operand").tensor(), b = in(1, "second operand").tensor();
  FTORCH_REQUIRE(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
                 "the shapes ", a.sizes(), " and ", b.sizes(), " do not fit");
  if (a.dim() > 2 && b.dim() > 2) {
    require_broadcastable(a.sizes().slice(0, a.dim() - 2), b.sizes().slice(0, b.dim() - 2));
  }
  if (a.dtype() == b.dtype()) return {std::move(a), std::move(b)};
  const at::ScalarType kind = c10::promoteTypes(a.scalar_type(), b.scalar_type());
  return {a.to(kind), b.to(kind)};
}

}  // namespace

at::Tensor linear_algebra(int32_t operation, Operands& in) {
  switch (operation) {
    case FTORCH_BINARY_DOT_PRODUCT: {
      const auto [a, b] = in_one_kind(in);
      FTORCH_REQUIRE(a.dim() == 1 && b.dim() == 1, "the operands must be vectors, but have shapes ",
                     a.sizes(), " and ", b.sizes());
      return a.dot(b);
    }
    case FTORCH_BINARY_MATMUL: {
      const auto [a, b] = in_one_kind(in);
      return a.dim() == 2 && b.dim() == 2 ? a.mm(b) : a.matmul(b);
    }
    case FTORCH_BINARY_SOLVE: {
      const auto [a, b] = in_one_kind(in);
      FTORCH_REQUIRE(a.dim() > 1 && a.size(-1) == a.size(-2), "a must be square, but has shape ",
                     a.sizes());
      // ATen would take some matrices for a batch of vectors, unless the ranks agree.
      at::Tensor columns = b.dim() == 1 ? b.unsqueeze(1) : b;
      while (columns.dim() < a.dim()) columns = columns.unsqueeze(0);
      const at::Tensor x = at::linalg_solve(as_real(a), as_real(columns));
      return b.dim() == 1 ? x.squeeze(-1) : x;
    }
  }
  return {};
}

}  // namespace ftorch
