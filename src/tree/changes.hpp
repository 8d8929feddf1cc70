// Changes that are checked first and made together, so that a failed call changes nothing.
#pragma once

#include <functional>
#include <vector>

#include "tensor/cell.hpp"

namespace ftorch {

// A cell's current value, with no history. It may share the memory of a cell that is not bound.
at::Tensor value_of(const Cell& cell);

class Changes {
 public:
  // `change` must not fail.
  void add(std::function<void()> change) { changes_.push_back(std::move(change)); }
  // Sets a cell's elements. A leaf is changed in place, and so stays as trainable as it is.
  void set_value(Cell& cell, at::Tensor value);
  // A copy of `gradient`, or none if that is undefined.
  void set_gradient(Cell& cell, const at::Tensor& gradient);

  void commit();

 private:
  std::vector<std::function<void()>> changes_;
};

}  // namespace ftorch
