// Tensors put together from their parts, on any device that has addresses. The dispatcher, which
// is slower and which a recording listens to, sees none of this.
#pragma once

#include <ATen/core/Tensor.h>

namespace ftorch {

// Over memory that someone else owns.
inline c10::Storage storage_at(const void* address, size_t bytes, at::Device device) {
  return {c10::Storage::use_byte_size_t(), bytes, at::DataPtr(const_cast<void*>(address), device)};
}

c10::Storage new_storage(size_t bytes, at::Device device);
c10::Storage copy_of(const c10::Storage& storage);

at::Tensor tensor_over(c10::Storage storage, at::ScalarType kind, at::IntArrayRef shape,
                       at::IntArrayRef strides, int64_t offset = 0);
// The whole storage, as a vector of bytes.
at::Tensor bytes_of(c10::Storage storage);

}  // namespace ftorch
