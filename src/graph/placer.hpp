// Finds room for buffers in one block of memory, as they come and go.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <unordered_map>

namespace ftorch::graph {

class Placer {
 public:
  static constexpr size_t kAlignment = 64;

  size_t bytes() const { return end_; }

  // The offset of the smallest gap that fits.
  size_t place(int buffer, size_t bytes) {
    bytes = (bytes + kAlignment - 1 + (bytes == 0)) / kAlignment * kAlignment;
    size_t offset = end_;
    if (const auto gap = by_length_.lower_bound({bytes, 0}); gap != by_length_.end()) {
      const size_t length = gap->first;
      take_gap(offset = gap->second);
      if (length > bytes) add_gap(offset + bytes, length - bytes);
    } else {
      if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
        take_gap(offset = gaps_.rbegin()->first);
      }
      end_ = offset + bytes;
    }
    placed_[buffer] = {offset, bytes};
    return offset;
  }

  // False if the buffer is not here.
  bool release(int buffer) {
    const auto found = placed_.extract(buffer);
    if (!found) return false;
    auto [offset, length] = found.mapped();
    if (gaps_.contains(offset + length)) length += take_gap(offset + length);
    auto before = gaps_.lower_bound(offset);
    if (before != gaps_.begin() && (--before, before->first + before->second == offset)) {
      length += take_gap(offset = before->first);
    }
    add_gap(offset, length);
    return true;
  }

 private:
  void add_gap(size_t offset, size_t length) {
    gaps_[offset] = length;
    by_length_.insert({length, offset});
  }

  size_t take_gap(size_t offset) {
    const size_t length = gaps_.extract(offset).mapped();
    by_length_.erase({length, offset});
    return length;
  }

  size_t end_ = 0;
  std::map<size_t, size_t> gaps_;  // offset to length
  std::set<std::pair<size_t, size_t>> by_length_;
  std::unordered_map<int, std::pair<size_t, size_t>> placed_;
};

}  // namespace ftorch::graph
