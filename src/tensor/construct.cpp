// ABI: making tensors.
#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/devices.hpp"
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "ftorch/devices.h"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"
#include "tensor/recording.hpp"

using namespace ftorch;

namespace {

// The 0-based dimension numbers, if any were given.
std::optional<Extents> permutation(const ftorch_dims* given, size_t rank, const char* name) {
  if (given == nullptr || given->count == FTORCH_ABSENT) return {};
  FTORCH_REQUIRE(std::cmp_equal(given->count, rank), name, " lists ",
                 counted(given->count, "dimension"), ", but the array has ", rank);
  Extents dims(given->dims, given->dims + rank);
  Extents expected(rank);
  std::iota(expected.begin(), expected.end(), given->base);
  FTORCH_REQUIRE(std::ranges::is_permutation(dims, expected), name, " is ", at::IntArrayRef(dims),
                 ", which is not a permutation of ", at::IntArrayRef(expected));
  for (int64_t& dim : dims) dim -= given->base;
  return dims;
}

void bind(ftorch_tensor* tensor, HostArray array, const ftorch_dims* layout,
          const ftorch_dims* permute_dims, at::Device device, ftorch_flag requires_grad) {
  const size_t rank = array.shape().size();
  if (const auto dims = permutation(layout, rank, "layout")) array.set_layout(*dims);
  if (const auto dims = permutation(permute_dims, rank, "permute_dims")) array.permute(*dims);
  give_handle(tensor,
              std::make_shared<Cell>(std::move(array), device, flag_or(requires_grad, false)));
}

ftorch_array column_major(void* data, at::IntArrayRef shape, int32_t dtype) {
  ftorch_array array{data, dtype, static_cast<int32_t>(shape.size()), {}, {}, false};
  auto stride = static_cast<int64_t>(at::elementSize(kind_from_code(dtype)));
  for (size_t dim = 0; dim < shape.size(); stride *= shape[dim++]) {
    array.shape[dim] = shape[dim];
    array.byte_strides[dim] = stride;
  }
  return array;
}

// A kernel that is given a wrong address ends the device's whole context, so the driver is asked.
at::Device device_holding(const HostArray& array, const ftorch_device* claimed) {
  const at::Device device = available_device(claimed);
  FTORCH_REQUIRE(has_addresses(device), "memory on ", device, " has no address to bind to");
  if (device.is_cpu() || array.size() == 0) return device;
  at::globalContext().lazyInitDevice(device.type());
  int index = -1;
  try {
    index = at::globalContext().getDeviceFromPtr(array.data(), device.type()).index();
  } catch (const c10::Error&) {  // some builds refuse the index that stands for no device
  }
  FTORCH_REQUIRE(index >= 0, "the address ", array.data(), " is not in the memory of a ",
                 c10::DeviceTypeName(device.type()), " device; bind a host array with from_array");
  FTORCH_REQUIRE(claimed->device_index == FTORCH_ABSENT || claimed->device_index == index,
                 "device_index is ", claimed->device_index, ", but the memory is on device ",
                 index);
  return {device.type(), static_cast<c10::DeviceIndex>(index)};
}

void bind_on_device(ftorch_tensor* tensor, const ftorch_array& array,
                    const ftorch_dims* permute_dims, const ftorch_device* claimed,
                    ftorch_flag requires_grad) {
  const at::Device device = device_holding(HostArray(array), claimed);
  bind(tensor, HostArray(array, device), nullptr, permute_dims, device, requires_grad);
}

}  // namespace

ftorch_status ftorch_tensor_create(ftorch_tensor* tensor, int32_t content, int32_t ndims,
                                   const int64_t shape[], int32_t shape_count, int32_t dtype,
                                   const ftorch_device* device, ftorch_flag requires_grad) {
  return replayable_guard(__func__, [&] {
    FTORCH_REQUIRE(content >= FTORCH_EMPTY && content <= FTORCH_ONES, "unknown content ", content);
    const at::ScalarType kind = kind_from_code(dtype);
    const bool trainable = flag_or(requires_grad, false);
    if (trainable) require_can_have_gradient(kind);
    at::Tensor value = at::empty(checked_shape(ndims, shape, shape_count),
                                 at::TensorOptions(kind).device(available_device(device)));
    if (content != FTORCH_EMPTY) value.fill_(content == FTORCH_ONES ? 1 : 0);
    if (trainable) value.set_requires_grad(true);
    auto cell = std::make_shared<Cell>(std::move(value));
    if (Recording* recording = Recording::current()) recording->add_constructed(*cell);
    give_handle(tensor, std::move(cell));
  });
}

ftorch_status ftorch_tensor_from_array(ftorch_tensor* tensor, const ftorch_array* array,
                                       const ftorch_dims* layout, const ftorch_dims* permute_dims,
                                       const ftorch_device* device, ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    bind(tensor, HostArray(required(array, "array")), layout, permute_dims,
         available_device(device), requires_grad);
  });
}

ftorch_status ftorch_tensor_from_blob(ftorch_tensor* tensor, void* data, int32_t ndims,
                                      const int64_t shape[], int32_t shape_count,
                                      const ftorch_dims* layout, int32_t dtype,
                                      const ftorch_device* device, ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    const HostArray array(column_major(data, checked_shape(ndims, shape, shape_count), dtype));
    bind(tensor, array, layout, nullptr, available_device(device), requires_grad);
  });
}

ftorch_status ftorch_tensor_from_device_memory(ftorch_tensor* tensor, const ftorch_array* array,
                                               const ftorch_dims* permute_dims,
                                               const ftorch_device* device,
                                               ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    bind_on_device(tensor, required(array, "array"), permute_dims, device, requires_grad);
  });
}

ftorch_status ftorch_tensor_from_device_blob(ftorch_tensor* tensor, void* data,
                                             const int64_t shape[], int32_t shape_count,
                                             int32_t dtype, const ftorch_dims* permute_dims,
                                             const ftorch_device* device,
                                             ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    const auto extents = checked_shape(shape_count, shape, shape_count);
    bind_on_device(tensor, column_major(data, extents, dtype), permute_dims, device, requires_grad);
  });
}

ftorch_status ftorch_tensor_from_aten(ftorch_tensor* tensor, const void* aten) {
  return guard(__func__, [&] {
    const at::Tensor& value = required(static_cast<const at::Tensor*>(aten), "aten");
    FTORCH_REQUIRE(value.defined(), "the at::Tensor is undefined");
    give_handle(tensor, std::make_shared<Cell>(value));
  });
}
