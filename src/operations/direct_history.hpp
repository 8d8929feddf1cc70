// The derivatives of direct arithmetic, which are direct arithmetic again.
#pragma once

#include <ATen/core/Tensor.h>

namespace ftorch::direct {

// `result` is new, and came from `x` and `y` by this row of the table.
void set_history(at::Tensor& result, int32_t operation, const at::Tensor& x, const at::Tensor& y);

}  // namespace ftorch::direct
