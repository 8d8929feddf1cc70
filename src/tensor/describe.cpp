#include "tensor/describe.hpp"

#include <ATen/core/Formatting.h>
#include <c10/util/safe_numerics.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <sstream>

#include "core/error.hpp"
#include "ftorch/tensor.h"

namespace ftorch {

at::ScalarType kind_from_code(int32_t code) {
  static_assert(FTORCH_FLOAT64 == static_cast<int>(at::kDouble));
  static_assert(FTORCH_BOOL == static_cast<int>(at::kBool));
  FTORCH_REQUIRE((code >= FTORCH_UINT8 && code <= FTORCH_FLOAT64) || code == FTORCH_BOOL,
                 "unknown dtype ", code);
  return static_cast<at::ScalarType>(code);
}

void require_can_have_gradient(at::ScalarType kind) {
  FTORCH_REQUIRE(at::isFloatingType(kind), "requires_grad needs a real tensor, not ",
                 describe(kind));
}

std::string describe(at::ScalarType kind) {
  return std::string(c10::getDtypeNames(kind).first);
}

std::string describe(const at::Tensor& tensor) {
  const auto text = c10::str(describe(tensor.scalar_type()), " ", tensor.sizes());
  return tensor.is_cpu() ? text : c10::str(text, " on ", tensor.device());
}

std::string format(const at::Tensor& tensor) {
  std::ostringstream stream;
  at::print(stream, tensor.detach(), /*linesize=*/100);
  const std::string printed = stream.str();
  // libtorch ends with its own description, such as "[ CPUFloatType{2,3} ]".
  const std::string elements = printed.substr(0, printed.rfind("[ "));
  return describe(tensor) + "\n" + elements.substr(0, elements.find_last_not_of('\n') + 1);
}

at::IntArrayRef checked_shape(int32_t ndims, const int64_t* shape, int32_t shape_count) {
  const auto given = required(shape, shape_count, "the shape");
  const at::IntArrayRef extents(given.data(), given.size());
  FTORCH_REQUIRE(ndims == shape_count, "ndims is ", ndims, ", but the shape ", extents, " has ",
                 counted(extents.size(), "dimension"));
  FTORCH_REQUIRE(ndims <= FTORCH_MAX_RANK, "the rank is ", ndims, ", and the limit is ",
                 int{FTORCH_MAX_RANK});
  FTORCH_REQUIRE(std::ranges::all_of(given, [](int64_t extent) { return extent >= 0; }),
                 "the shape ", extents, " has a negative extent");
  uint64_t elements = 0;
  FTORCH_REQUIRE(!c10::safe_multiplies_u64(extents, &elements) && elements < uint64_t{1} << 60,
                 "the shape ", extents, " has too many elements");
  return extents;
}

at::IntArrayRef checked_shape(at::IntArrayRef shape) {
  const auto rank = static_cast<int32_t>(shape.size());
  return checked_shape(rank, shape.data(), rank);
}

void require_broadcastable(at::IntArrayRef left, at::IntArrayRef right) {
  for (auto x = left.rbegin(), y = right.rbegin(); x != left.rend() && y != right.rend();
       ++x, ++y) {
    FTORCH_REQUIRE(*x == *y || *x == 1 || *y == 1, "the shapes ", left, " and ", right,
                   " do not broadcast");
  }
}

at::Tensor reverse_dims(const at::Tensor& tensor) {
  if (tensor.dim() < 2) return tensor;
  at::DimVector dims(tensor.dim());
  std::iota(dims.rbegin(), dims.rend(), 0);
  return tensor.permute(dims);
}

bool same_ignoring_unit_dims(at::IntArrayRef left, at::IntArrayRef right) {
  const auto not_unit = std::views::filter([](int64_t extent) { return extent != 1; });
  return std::ranges::equal(left | not_unit, right | not_unit);
}

at::Tensor conform(at::Tensor value, at::IntArrayRef shape, at::ScalarType kind, at::Device device,
                   const char* source, const char* destination) {
  if (value.sizes() != shape) {
    FTORCH_REQUIRE(same_ignoring_unit_dims(value.sizes(), shape), source, " has shape ",
                   value.sizes(), ", but ", destination, " has shape ", shape);
    value = value.reshape(shape);
  }
  if (value.scalar_type() != kind || value.device() != device) {
    FTORCH_REQUIRE(!value.is_complex() || at::isComplexType(kind), source, " is complex, but ",
                   destination, " is ", describe(kind));
    value = value.to(device, kind);
  }
  return value;
}

}  // namespace ftorch
