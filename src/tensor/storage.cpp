#include "tensor/storage.hpp"

#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstring>

#include "core/devices.hpp"

namespace ftorch {

c10::Storage new_storage(size_t bytes, at::Device device) {
  const auto from = [bytes](c10::Allocator* allocator) {
    return c10::Storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes), allocator,
                        /*resizable=*/true);
  };
  if (device.is_cpu()) return from(c10::GetCPUAllocator());
  const c10::DeviceGuard there(device);
  return from(c10::GetAllocator(device.type()));
}

c10::Storage copy_of(const c10::Storage& storage) {
  c10::Storage copy = new_storage(storage.nbytes(), storage.device());
  if (runs_host_loops(storage.device())) {
    std::memcpy(copy.mutable_data(), storage.data(), storage.nbytes());
  } else {
    const c10::impl::ForceDispatchKeyGuard no_modes(
        c10::impl::LocalDispatchKeySet(c10::impl::PODLocalDispatchKeySet{}));
    bytes_of(copy).copy_(bytes_of(storage));
  }
  return copy;
}

at::Tensor tensor_over(c10::Storage storage, at::ScalarType kind, at::IntArrayRef shape,
                       at::IntArrayRef strides, int64_t offset) {
  const at::Device device = storage.device();
  const c10::DispatchKey key =
      device.is_cpu() ? c10::DispatchKey::CPU : c10::computeDispatchKey(kind, at::kStrided, device);
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), key,
                                                         c10::scalarTypeToTypeMeta(kind));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
  return tensor;
}

at::Tensor bytes_of(c10::Storage storage) {
  const auto count = static_cast<int64_t>(storage.nbytes());
  return tensor_over(std::move(storage), at::kByte, {count}, {1});
}

}  // namespace ftorch
