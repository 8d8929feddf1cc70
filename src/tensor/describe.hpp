// Kinds and shapes, as the ABI and error messages give them.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace ftorch {

// Fails for a code that the header doesn't list.
at::ScalarType kind_from_code(int32_t code);
void require_can_have_gradient(at::ScalarType kind);

// "float32".
std::string describe(at::ScalarType kind);
// "float32 [2, 3]".
std::string describe(const at::Tensor& tensor);
// The description, then the elements.
std::string format(const at::Tensor& tensor);

// Fails unless `shape` has `ndims` extents, none of them negative.
at::IntArrayRef checked_shape(int32_t ndims, const int64_t* shape, int32_t shape_count);
at::IntArrayRef checked_shape(at::IntArrayRef shape);
void require_broadcastable(at::IntArrayRef left, at::IntArrayRef right);

// The view whose row-major order is the tensor's order of elements in Fortran.
at::Tensor reverse_dims(const at::Tensor& tensor);

bool same_ignoring_unit_dims(at::IntArrayRef left, at::IntArrayRef right);

// `value` with the shape, kind and device asked for. It keeps its history and may share memory.
// `source` and `destination` name the two sides in messages.
at::Tensor conform(at::Tensor value, at::IntArrayRef shape, at::ScalarType kind, at::Device device,
                   const char* source, const char* destination);

}  // namespace ftorch
