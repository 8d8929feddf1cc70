// ABI: assignment, and the formulas behind the header's table of operations.
#include "ftorch/operations.h"

#include "core/guard.hpp"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

at::Scalar to_scalar(const ftorch_scalar* given) {
  const ftorch_scalar& scalar = required(given, "the scalar");
  return scalar.is_integer ? at::Scalar(scalar.integer_value) : at::Scalar(scalar.real_value);
}

// PyTorch divides integers in float32, which holds only 24 bits of them.
at::Tensor divide(const at::Tensor& left, const at::Tensor& right) {
  const bool integers = at::isIntegralType(left.scalar_type(), /*includeBool=*/true) &&
                        at::isIntegralType(right.scalar_type(), /*includeBool=*/true);
  return integers ? left.to(at::kDouble).div(right) : left.div(right);
}

at::Tensor unary(int32_t operation, const at::Tensor& x) {
  switch (operation) {
    case FTORCH_UNARY_NEG:
      return x.neg();
    case FTORCH_UNARY_SUM:
      return x.sum();
    case FTORCH_UNARY_MEAN:
      return x.mean();
    case FTORCH_UNARY_DETACH:
      return x.detach().clone();
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown operation ", operation);
}

at::Tensor binary(int32_t operation, const at::Tensor& x, const at::Tensor& y) {
  switch (operation) {
    case FTORCH_BINARY_ADD:
      return x.add(y);
    case FTORCH_BINARY_SUB:
      return x.sub(y);
    case FTORCH_BINARY_MUL:
      return x.mul(y);
    case FTORCH_BINARY_TRUEDIV:
      return divide(x, y);
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown operation ", operation);
}

at::Tensor with_scalar(int32_t operation, const at::Tensor& x, const at::Scalar& y) {
  switch (operation) {
    case FTORCH_SCALAR_POW:
      return x.pow(y);
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown operation ", operation);
}

void require_broadcastable(at::IntArrayRef left, at::IntArrayRef right) {
  for (auto x = left.rbegin(), y = right.rbegin(); x != left.rend() && y != right.rend();
       ++x, ++y) {
    FTORCH_REQUIRE(*x == *y || *x == 1 || *y == 1, "the shapes ", left, " and ", right,
                   " do not broadcast");
  }
}

}  // namespace

ftorch_status ftorch_tensor_assign(ftorch_tensor* target, ftorch_tensor source) {
  return replayable_guard(__func__, [&] {
    Target destination(target);
    destination->assign(lookup<Cell>(source, "source"), /*source_expires=*/false);
    destination.publish();
  });
}

ftorch_status ftorch_tensor_fill(ftorch_tensor tensor, const ftorch_scalar* value) {
  return replayable_guard(__func__, [&] { lookup<Cell>(tensor, "tensor").fill(to_scalar(value)); });
}

ftorch_status ftorch_tensor_unary(ftorch_tensor* target, int32_t operation, ftorch_tensor operand) {
  return replayable_guard(__func__, [&] {
    const Cell& x = lookup<Cell>(operand, "operand");
    store_result(target, /*is_new=*/true,
                 [&](Loans& loans) { return unary(operation, x.read(loans)); });
  });
}

ftorch_status ftorch_tensor_binary(ftorch_tensor* target, int32_t operation, ftorch_tensor left,
                                   ftorch_tensor right) {
  return replayable_guard(__func__, [&] {
    const Cell& x = lookup<Cell>(left, "left operand");
    const Cell& y = lookup<Cell>(right, "right operand");
    require_broadcastable(x.variable().sizes(), y.variable().sizes());
    store_result(target, /*is_new=*/true,
                 [&](Loans& loans) { return binary(operation, x.read(loans), y.read(loans)); });
  });
}

ftorch_status ftorch_tensor_with_scalar(ftorch_tensor* target, int32_t operation,
                                        ftorch_tensor left, const ftorch_scalar* right) {
  return replayable_guard(__func__, [&] {
    const Cell& x = lookup<Cell>(left, "left operand");
    store_result(target, /*is_new=*/true, [&](Loans& loans) {
      return with_scalar(operation, x.read(loans), to_scalar(right));
    });
  });
}
