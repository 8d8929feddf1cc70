// The box that a parameter stays in.
#pragma once

#include "tensor/cell.hpp"

namespace ftorch::optim {

class Bounds {
 public:
  Bounds() = default;
  // Each is undefined, of rank 0, or of the variable's shape. They are rounded inwards to its kind.
  Bounds(const at::Tensor& variable, const at::Tensor& lower, const at::Tensor& upper);

  explicit operator bool() const { return lower_.defined(); }
  bool operator==(const Bounds& other) const;
  // Both broadcast to the variable, and are infinite where there is no bound.
  const at::Tensor& lower() const { return lower_; }
  const at::Tensor& upper() const { return upper_; }

  // Moves a held parameter to the nearest point inside.
  void project(Cell& parameter) const;

 private:
  at::Tensor lower_, upper_;
};

}  // namespace ftorch::optim
