// Arithmetic on small tensors without libtorch's dispatcher, which takes far longer than they do.
#pragma once

#include <ATen/core/Tensor.h>

namespace ftorch {

// `x + y`, `x - y`, `x*y` or `x/y`, by its row in the table. Either operand may be a wrapped
// number. The bits are libtorch's, and so are those of the derivatives.
at::Tensor basic_arithmetic(int32_t operation, at::Tensor x, at::Tensor y);

}  // namespace ftorch
