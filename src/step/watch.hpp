// Notices when a body's own code changes a tensor's elements, which a replay would not repeat.
#pragma once

#include <unordered_map>

#include "tensor/cell.hpp"

namespace ftorch::step {

// Whether two cells may have elements in the same memory.
bool may_overlap(const Cell& one, const Cell& other);

class Watch {
 public:
  // Starts from the cell's present content, unless it is watched already.
  void add(const Cell& cell);
  // Each throws graph::Unplannable if something has changed since it was accepted.
  void check(const Cell& cell) const;
  void check_all() const;
  // Takes the present content as the library's own doing, in whatever shares the cell's memory.
  void accept(const Cell& written);
  void accept_all();

 private:
  struct Entry {
    std::weak_ptr<const Object> alive;
    at::Tensor copy;  // of a bound array
    int64_t version;  // of any other tensor
  };
  static Entry look_at(const Cell& cell);

  std::unordered_map<const Cell*, Entry> entries_;
};

}  // namespace ftorch::step
