// The layers from which networks are built, with torch.nn's names, defaults and initial values.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "optim/options.hpp"

namespace ftorch::network {

// A layer's own tensor, before it is made.
struct Slot {
  const char* name;
  std::vector<int64_t> shape;
  bool is_parameter;
  enum class Start { kZeros, kOnes, kUniform, kCount, kGiven } start;
  const std::vector<double>* values = nullptr;  // kGiven
};

class Layer {
 public:
  virtual ~Layer() = default;

  // One whose default is unset must be given.
  virtual optim::Options options() { return {}; }
  // Fails for options that contradict each other. Parameters come first.
  virtual std::vector<Slot> slots() const { return {}; }
  // The lengths of the last dimension that it needs and gives, where it sets them.
  virtual std::pair<int64_t, int64_t> widths() const { return {}; }
  virtual bool keeps_shape() const { return true; }
  virtual at::Tensor run(const at::Tensor& x, at::TensorList own, bool is_training) const = 0;
};

struct NamedLayer {
  const char* name;
  std::shared_ptr<Layer> layer;
};

// `code` is a row of the header's table of layers.
NamedLayer make_layer(int32_t code);
int32_t layer_code(std::string_view name);
int32_t activation_code(std::string_view name);

}  // namespace ftorch::network
