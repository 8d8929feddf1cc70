// ABI: making tensors.
#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/guard.hpp"
#include "core/libtorch.hpp"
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

void bind(ftorch_tensor* tensor, const ftorch_array& description, const ftorch_dims* layout,
          const ftorch_dims* permute_dims, const ftorch_device* device, ftorch_flag requires_grad) {
  HostArray array(description);
  const size_t rank = array.shape().size();
  if (const auto dims = permutation(layout, rank, "layout")) array.set_layout(*dims);
  if (const auto dims = permutation(permute_dims, rank, "permute_dims")) array.permute(*dims);
  give_handle(tensor, std::make_shared<Cell>(std::move(array), available_device(device),
                                             flag_or(requires_grad, false)));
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
    bind(tensor, required(array, "array"), layout, permute_dims, device, requires_grad);
  });
}

ftorch_status ftorch_tensor_from_blob(ftorch_tensor* tensor, void* data, int32_t ndims,
                                      const int64_t shape[], int32_t shape_count,
                                      const ftorch_dims* layout, int32_t dtype,
                                      const ftorch_device* device, ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    const auto extents = checked_shape(ndims, shape, shape_count);
    ftorch_array column_major{data, dtype, ndims, {}, {}, false};
    auto stride = static_cast<int64_t>(at::elementSize(kind_from_code(dtype)));
    for (int32_t dim = 0; dim < ndims; stride *= extents[dim++]) {
      column_major.shape[dim] = extents[dim];
      column_major.byte_strides[dim] = stride;
    }
    bind(tensor, column_major, layout, nullptr, device, requires_grad);
  });
}

ftorch_status ftorch_tensor_from_aten(ftorch_tensor* tensor, const void* aten) {
  return guard(__func__, [&] {
    const at::Tensor& value = required(static_cast<const at::Tensor*>(aten), "aten");
    FTORCH_REQUIRE(value.defined(), "the at::Tensor is undefined");
    give_handle(tensor, std::make_shared<Cell>(value));
  });
}
