// ABI: assignment, and the header's table of operations.
#include <c10/core/GradMode.h>

#include "core/guard.hpp"
#include "operations/formulas.hpp"

using namespace ftorch;

namespace {

at::Tensor compute(int32_t operation, Operands& in) {
  for (const auto topic :
       {arithmetic, elementwise, reduction, rearrangement, linear_algebra, creation}) {
    at::Tensor result = topic(operation, in);
    if (result.defined()) return result;
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown operation ", operation);
}

ftorch_status apply(const char* function, ftorch_tensor* target, int32_t operation,
                    const ftorch_operand operands[], int32_t count, int32_t base) {
  return replayable_guard(function, [&] {
    store_from_operands(target, operands, count, base,
                        [&](Operands& in) { return compute(operation, in); });
  });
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
  return replayable_guard(__func__, [&] {
    lookup<Cell>(tensor, "tensor").fill(to_scalar(required(value, "the scalar")));
  });
}

ftorch_status ftorch_tensor_apply(ftorch_tensor* target, int32_t operation,
                                  const ftorch_operand operands[], int32_t count, int32_t base) {
  return apply(__func__, target, operation, operands, count, base);
}

ftorch_status ftorch_tensor_unary(ftorch_tensor* target, int32_t operation, ftorch_tensor operand) {
  const ftorch_operand only = to_operand(operand);
  return apply(__func__, target, operation, &only, 1, /*base=*/0);
}

ftorch_status ftorch_tensor_binary(ftorch_tensor* target, int32_t operation, ftorch_tensor left,
                                   ftorch_tensor right) {
  const ftorch_operand both[] = {to_operand(left), to_operand(right)};
  return apply(__func__, target, operation, both, 2, /*base=*/0);
}

ftorch_status ftorch_tensor_size(ftorch_tensor tensor, const ftorch_operand* dim, int32_t base,
                                 int64_t* size) {
  return replayable_guard(__func__, [&] {
    const at::Tensor& x = lookup<Cell>(tensor, "tensor").variable();
    required(size, "size") = Loans::during([&](Loans& loans) {
      Operands in(required(dim, 1, "dim"), base, loans);
      const Operand given = in(0, "dim");
      return given.is_given() ? x.size(given.dim(x.dim())) : x.numel();
    });
  });
}

ftorch_status ftorch_set_grad_enabled(bool enabled, bool* was_enabled) {
  return replayable_guard(__func__, [&] {
    required(was_enabled, "was_enabled") = c10::GradMode::is_enabled();
    c10::GradMode::set_enabled(enabled);
  });
}
