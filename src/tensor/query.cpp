// ABI: reading tensors.
#include <c10/core/GradMode.h>

#include <algorithm>

#include "core/guard.hpp"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

at::Tensor current_value(const Cell& cell) {
  return Loans::during([&](Loans& loans) { return cell.read(loans); });
}

}  // namespace

ftorch_status ftorch_tensor_get_info(ftorch_tensor tensor, ftorch_tensor_info* info) {
  return replayable_guard(__func__, [&] {
    const Cell& cell = lookup<Cell>(tensor, "tensor");
    const at::Tensor& value = cell.variable();
    FTORCH_REQUIRE(value.dim() <= FTORCH_MAX_RANK, "the rank is ", value.dim(),
                   ", and the limit is ", int{FTORCH_MAX_RANK});
    ftorch_tensor_info& out = required(info, "info");
    out.rank = static_cast<int32_t>(value.dim());
    out.dtype = static_cast<int32_t>(value.scalar_type());
    out.device = {static_cast<int32_t>(value.device().type()),
                  value.is_cpu() ? -1 : value.device().index()};
    out.requires_grad = value.requires_grad();
    std::ranges::copy(value.sizes(), out.shape);
    std::ranges::copy(cell.array() ? cell.array()->strides() : value.strides(), out.strides);
  });
}

ftorch_status ftorch_tensor_item(ftorch_tensor tensor, double* value) {
  return guard(__func__, [&] {
    const Cell& cell = lookup<Cell>(tensor, "tensor");
    FTORCH_REQUIRE(cell.variable().numel() == 1, "the tensor must have one element, but has shape ",
                   cell.variable().sizes());
    required(value, "value") =
        Loans::during([&](Loans& loans) { return cell.read(loans).item<double>(); });
  });
}

ftorch_status ftorch_tensor_to_array(ftorch_tensor tensor, const ftorch_array* array) {
  return guard(__func__, [&] {
    const Cell& cell = lookup<Cell>(tensor, "tensor");
    const HostArray destination(required(array, "array"));
    destination.require_writable("the array");
    const c10::AutoGradMode no_grad(false);
    destination.write(conform(current_value(cell), destination.shape(), destination.kind(),
                              at::kCPU, "the tensor", "the array"));
  });
}

ftorch_status ftorch_tensor_to_text(ftorch_tensor tensor, const char** text) {
  return guard(__func__, [&] {
    required(text, "text") = lend_text(format(current_value(lookup<Cell>(tensor, "tensor"))));
  });
}

ftorch_status ftorch_tensor_to_aten(ftorch_tensor tensor, void* aten) {
  return guard(__func__, [&] {
    const Cell& cell = lookup<Cell>(tensor, "tensor");
    const at::Tensor& variable = cell.variable();
    const HostArray* array = cell.array();
    const bool is_the_array = array && !array->is_read_only() && variable.is_leaf() &&
                              variable.device() == array->location() && array->can_alias();
    required(static_cast<at::Tensor*>(aten), "aten") =
        is_the_array ? variable : current_value(cell);
  });
}
