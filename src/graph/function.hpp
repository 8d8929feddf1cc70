// A computation that does all of its work through ATen's operators, so that it can be recorded.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace ftorch::graph {

using Function = std::function<std::vector<at::Tensor>(at::TensorList arguments)>;

struct Recordable {
  Function function;
  std::vector<at::Tensor> constants;  // all that it reads besides its arguments
};

}  // namespace ftorch::graph
