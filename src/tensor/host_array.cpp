#include "tensor/host_array.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/accumulate.h>

#include <cstring>
#include <numeric>

#include "core/devices.hpp"
#include "core/error.hpp"
#include "tensor/describe.hpp"
#include "tensor/storage.hpp"

namespace ftorch {
namespace {

constexpr int64_t kCopyGrain = 1 << 16;

// Calls action(Bits{}) with an unsigned type as wide as `kind`. Bound arrays are never complex.
template <class Action>
void with_bits_of(at::ScalarType kind, Action action) {
  switch (at::elementSize(kind)) {
    case 1:
      return action(uint8_t{});
    case 2:
      return action(uint16_t{});
    case 4:
      return action(uint32_t{});
    default:
      return action(uint64_t{});
  }
}

at::ScalarType integers_as_wide_as(at::ScalarType kind) {
  const size_t width = at::elementSize(kind);
  return width == 1 ? at::kChar : width == 2 ? at::kShort : width == 4 ? at::kInt : at::kLong;
}

void copy(const HostArray& to, const HostArray& from) {
  if (to.is_dense() && to.strides() == from.strides() && to.size() <= kCopyGrain) {
    if (to.size() > 0) std::memmove(to.data(), from.data(), to.size() * at::elementSize(to.kind()));
    return;
  }
  const StridedLoop<2> loop(to.shape(), {to.strides(), from.strides()});
  const int64_t to_stride = loop.run_strides()[0];
  const int64_t from_stride = loop.run_strides()[1];
  with_bits_of(to.kind(), [&]<class Bits>(Bits) {
    const auto copy_range = [&](int64_t begin, int64_t end) {
      loop.for_each_run(begin, end, [&](const auto& offsets, int64_t count) {
        Bits* out = static_cast<Bits*>(to.data()) + offsets[0];
        const Bits* in = static_cast<const Bits*>(from.data()) + offsets[1];
        if (to_stride == 1 && from_stride == 1) {
          std::memmove(out, in, count * sizeof(Bits));
        } else {
          for (int64_t i = 0; i < count; ++i) out[i * to_stride] = in[i * from_stride];
        }
      });
    };
    if (loop.size() <= kCopyGrain) return copy_range(0, loop.size());
    at::parallel_for(0, loop.size(), kCopyGrain, copy_range);
  });
}

// A tensor whose memory holds its elements as they read.
at::Tensor in_host_memory(const at::Tensor& value) {
  if (value.is_cpu() && !value.is_neg() && !value._is_zerotensor()) return value;
  return value.detach().to(at::kCPU, value.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
}

// Dimension numbers from fastest to slowest in memory.
Extents memory_order(at::IntArrayRef strides) {
  Extents order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(std::abs(strides[dim]), dim); });
  return order;
}

Extents packed_strides(at::IntArrayRef shape, const Extents& fastest_first, int64_t step = 1) {
  Extents strides(shape.size());
  for (const int64_t dim : fastest_first) {
    strides[dim] = step;
    step *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

}  // namespace

HostArray::HostArray(const ftorch_array& array)
    : data_(array.data), kind_(kind_from_code(array.dtype)), read_only_(array.read_only) {
  FTORCH_REQUIRE(array.rank >= 0 && array.rank <= FTORCH_MAX_RANK, "the array's rank is ",
                 array.rank, ", and the limit is ", int{FTORCH_MAX_RANK});
  const auto shape = checked_shape(array.rank, array.shape, array.rank);
  shape_.assign(shape.begin(), shape.end());
  const auto width = static_cast<int64_t>(at::elementSize(kind_));
  FTORCH_REQUIRE(data_ != nullptr || size() == 0,
                 "the array has no memory: it is a null pointer, or is not allocated");
  bool aligned = reinterpret_cast<uintptr_t>(data_) % width == 0;
  for (int32_t dim = 0; dim < array.rank; ++dim) {
    aligned = aligned && (shape_[dim] <= 1 || array.byte_strides[dim] % width == 0);
    const int64_t stride = array.byte_strides[dim] / width;
    strides_.push_back(shape_[dim] <= 1 ? std::abs(stride) : stride);
  }
  FTORCH_REQUIRE(aligned || size() == 0, "the array's elements are not aligned to their size of ",
                 width, " bytes; use a copy of it");
  update_density();
}

HostArray::HostArray(const ftorch_array& array, at::Device location) : HostArray(array) {
  if (!runs_host_loops(location)) device_ = location;
  FTORCH_REQUIRE(can_alias(), "device memory cannot have negative strides, such as ", strides());
}

HostArray::HostArray(const at::Tensor& tensor)
    : data_(const_cast<void*>(tensor.const_data_ptr())),
      kind_(tensor.scalar_type()),
      shape_(tensor.sizes().begin(), tensor.sizes().end()),
      strides_(tensor.strides().begin(), tensor.strides().end()),
      dense_(tensor.is_non_overlapping_and_dense()) {
  if (!tensor.is_cpu()) device_ = tensor.device();
}

void HostArray::set_layout(const Extents& fastest_first) {
  if (std::ranges::is_sorted(fastest_first)) return;
  Extents column_major(fastest_first);
  std::ranges::sort(column_major);
  const Extents positions = packed_strides(shape_, column_major);
  const StridedLoop<2> loop(shape_, {positions, strides_});
  FTORCH_REQUIRE(loop.dimensions().size() == 1 || size() == 0,
                 "a layout reorders memory, so it needs evenly spaced elements; use permute_dims "
                 "with this array section");
  strides_ = packed_strides(shape_, fastest_first, loop.run_strides()[1]);
  update_density();
}

void HostArray::permute(const Extents& order) {
  const Extents shape = shape_;
  const Extents strides = strides_;
  for (size_t dim = 0; dim < order.size(); ++dim) {
    shape_[dim] = shape[order[dim]];
    strides_[dim] = strides[order[dim]];
  }
}

int64_t HostArray::size() const {
  return c10::multiply_integers(shape_);
}

std::pair<uintptr_t, uintptr_t> HostArray::extent() const {
  if (size() == 0) return {};
  const auto width = static_cast<int64_t>(at::elementSize(kind_));
  auto begin = reinterpret_cast<uintptr_t>(data_), end = begin + width;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const int64_t reach = (shape_[dim] - 1) * strides_[dim] * width;
    (reach < 0 ? begin : end) += reach;
  }
  return {begin, end};
}

bool HostArray::can_alias() const {
  return std::ranges::all_of(strides_, [](int64_t stride) { return stride >= 0; });
}

void HostArray::require_writable(const char* role) const {
  FTORCH_REQUIRE(!read_only_, role, " is read-only");
  if (dense_ || size() == 0) return;
  int64_t reach = 0;
  for (const int64_t dim : memory_order(strides_)) {
    FTORCH_REQUIRE(shape_[dim] == 1 || std::abs(strides_[dim]) > reach, role,
                   " has overlapping elements: shape ", shape(), ", strides ", strides());
    reach += std::abs(strides_[dim]) * (shape_[dim] - 1);
  }
}

at::Tensor HostArray::alias() const {
  // Built directly because every read of a bound tensor makes one, and from_blob is slower.
  const size_t bytes = at::detail::computeStorageNbytes(shape_, strides_, at::elementSize(kind_));
  return tensor_over(storage_at(data_, bytes, location()), kind_, shape_, strides_);
}

at::Tensor HostArray::allocate_like(at::Device device) const {
  return at::empty_strided(shape_, dense_strides(), at::TensorOptions(kind_).device(device));
}

at::Tensor HostArray::read(at::Device device) const {
  const at::Tensor content = allocate_like(device);
  read_into(content);
  return content;
}

void HostArray::read_into(const at::Tensor& content) const {
  if (!device_ && content.is_cpu()) return copy(HostArray(content), *this);
  content.copy_(device_ || dense_ ? alias() : read(at::kCPU));
}

void HostArray::write(const at::Tensor& value) const {
  if (device_) return (void)alias().copy_(value.detach());
  copy(*this, HostArray(in_host_memory(value)));
}

bool HostArray::has_same_bits(const at::Tensor& value) const {
  if (device_) {
    const at::ScalarType bits = integers_as_wide_as(kind_);
    return alias().view(bits).equal(value.detach().resolve_neg().to(*device_).view(bits));
  }
  const at::Tensor on_host = in_host_memory(value);
  const StridedLoop<2> loop(shape_, {strides_, on_host.strides()});
  const int64_t our_stride = loop.run_strides()[0];
  const int64_t their_stride = loop.run_strides()[1];
  bool same = true;
  with_bits_of(kind_, [&]<class Bits>(Bits) {
    loop.for_each_run(0, loop.size(), [&](const auto& offsets, int64_t count) {
      const Bits* ours = static_cast<const Bits*>(data_) + offsets[0];
      const Bits* theirs = static_cast<const Bits*>(on_host.const_data_ptr()) + offsets[1];
      Bits differences = 0;
      for (int64_t i = 0; i < count; ++i) {
        differences |= ours[i * our_stride] ^ theirs[i * their_stride];
      }
      same = same && differences == 0;
    });
  });
  return same;
}

Extents HostArray::dense_strides() const {
  return dense_ ? strides_ : packed_strides(shape_, memory_order(strides_));
}

void HostArray::update_density() {
  const StridedLoop<1> loop(shape_, {strides()});
  dense_ = can_alias() && loop.dimensions().size() == 1 && loop.run_strides()[0] == 1;
}

}  // namespace ftorch
