// A tensor, as a place in one of a plan's buffers.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/util/accumulate.h>

#include "core/strided.hpp"

namespace ftorch::graph {

constexpr int kNoBuffer = -1;

struct View {
  int buffer = kNoBuffer;  // none for an undefined tensor
  int64_t byte_offset = 0;
  Extents shape, strides;
  c10::ScalarType kind = c10::kFloat;
  c10::Device device = c10::kCPU;

  bool operator==(const View&) const = default;
  int64_t size() const { return c10::multiply_integers(shape); }
  int64_t width() const { return static_cast<int64_t>(c10::elementSize(kind)); }

  // No gaps or repeats, in whatever order.
  bool is_dense() const {
    const StridedLoop<1> loop(shape, {strides});
    return loop.size() == 0 || (loop.dimensions().size() == 1 && loop.run_strides()[0] == 1);
  }

  // Repeated to fill a shape.
  View expanded(const Extents& full) const {
    View wide{buffer, byte_offset, full, Extents(full.size(), 0), kind, device};
    const size_t added = full.size() - shape.size();
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != 1) wide.strides[added + dim] = strides[dim];
    }
    return wide;
  }

  View sliced(size_t dim, int64_t start, int64_t length, int64_t step = 1) const {
    View part = *this;
    part.byte_offset += start * strides[dim] * width();
    part.shape[dim] = length;
    part.strides[dim] *= step;
    return part;
  }

  // At one index of a dimension, which it loses.
  View selected(size_t dim, int64_t index) const {
    View part = sliced(dim, index, 1);
    part.shape.erase(part.shape.begin() + dim);
    part.strides.erase(part.strides.begin() + dim);
    return part;
  }
};

}  // namespace ftorch::graph
