// Walks several arrays of one shape, whatever their strides. Unlike libtorch's iterator it takes
// negative strides and allocates nothing.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

namespace ftorch {

using Extents = c10::SmallVector<int64_t, 6>;

template <size_t kArrays>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, kArrays>;
  struct Dimension {
    int64_t extent;
    Offsets strides;
  };

  // Visits elements in the memory order of the first array, in runs as long as the strides allow.
  StridedLoop(c10::IntArrayRef shape, const std::array<c10::IntArrayRef, kArrays>& strides) {
    for (size_t dim = shape.size(); dim-- > 0;) {
      size_ *= shape[dim];
      if (shape[dim] == 1) continue;
      Dimension added{shape[dim], {}};
      for (size_t array = 0; array < kArrays; ++array) added.strides[array] = strides[array][dim];
      const auto slower = std::find_if(dims_.begin(), dims_.end(), [&](const Dimension& other) {
        return std::abs(other.strides[0]) > std::abs(added.strides[0]);
      });
      dims_.insert(slower, added);
    }
    if (dims_.empty()) {
      dims_.push_back({1, {}});
      dims_[0].strides.fill(1);
    }
    merge_adjacent();
  }

  int64_t size() const { return size_; }
  const Offsets& run_strides() const { return dims_[0].strides; }
  // From fastest to slowest. There is at least one.
  c10::ArrayRef<Dimension> dimensions() const { return dims_; }

  // Calls visit(offsets, count) for the runs that cover elements [begin, end).
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, Visit&& visit) const {
    if (begin >= end) return;
    Extents index(dims_.size(), 0);
    Offsets offsets{};
    int64_t rest = begin;
    for (size_t dim = 0; rest > 0; rest /= dims_[dim++].extent) {
      index[dim] = rest % dims_[dim].extent;
      advance(offsets, dim, index[dim]);
    }
    while (true) {
      const int64_t count = std::min(dims_[0].extent - index[0], end - begin);
      visit(offsets, count);
      if ((begin += count) == end) return;
      size_t dim = 0;
      do {
        advance(offsets, dim, -index[dim]);
        index[dim++] = 0;
      } while (index[dim] + 1 == dims_[dim].extent);
      advance(offsets, dim, 1);
      ++index[dim];
    }
  }

 private:
  void advance(Offsets& offsets, size_t dim, int64_t steps) const {
    for (size_t array = 0; array < kArrays; ++array) {
      offsets[array] += steps * dims_[dim].strides[array];
    }
  }

  void merge_adjacent() {
    size_t last = 0;
    for (size_t dim = 1; dim < dims_.size(); ++dim) {
      Offsets continuation{};
      advance(continuation, last, dims_[last].extent);
      if (continuation == dims_[dim].strides) {
        dims_[last].extent *= dims_[dim].extent;
      } else {
        dims_[++last] = dims_[dim];
      }
    }
    dims_.resize(last + 1);
  }

  c10::SmallVector<Dimension, 6> dims_;
  int64_t size_ = 1;
};

}  // namespace ftorch
