// A function of tensors whose only effect is to draw random numbers, replaced by its plan and
// differentiable as it was.
#pragma once

#include <memory>

#include "graph/function.hpp"
#include "graph/plan.hpp"

namespace ftorch::graph {

class PlannedFunction : public std::enable_shared_from_this<PlannedFunction> {
 public:
  // Records the function, and its backward pass if the arguments need one. Throws Unplannable.
  PlannedFunction(Function function, at::TensorList arguments, at::TensorList constants);

  // The arguments have the recorded layouts and kinds, and need the same gradients.
  std::vector<at::Tensor> operator()(std::vector<at::Tensor> arguments) const;

 private:
  class Backward;

  Function function_;
  std::unique_ptr<const Plan> plan_;
  std::vector<int> argument_buffers_, seed_buffers_;
  std::vector<size_t> differentiable_arguments_, differentiable_results_;
};

}  // namespace ftorch::graph
