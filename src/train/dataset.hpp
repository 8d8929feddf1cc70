// The samples of a fit: checked, contiguous, and of the model's kind and device.
#pragma once

#include "model/model.hpp"
#include "operations/operands.hpp"

namespace ftorch::train {

// Fails unless each has as many samples as the first.
Tensors read_inputs(const Operand& inputs, bool samples_last);

struct Dataset {
  // `has_classes` says that integer targets are class indices.
  Dataset(const Operand& inputs, const Operand& targets, const Operand& weights, bool samples_last,
          const Model& model, bool has_classes);

  int64_t size() const { return fields[0].size(0); }
  // What these samples count for in a mean.
  double mass(std::span<const int64_t> positions) const;
  double mass() const;
  uint32_t checksum(uint32_t so_far) const;

  Tensors fields;  // the inputs, then any targets, then any weights
  size_t input_count;
  bool has_targets, has_weights;

 private:
  at::Tensor masses_;  // undefined if each is 1
};

}  // namespace ftorch::train
