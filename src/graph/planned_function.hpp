// A pure function of tensors, replaced by its plan and differentiable as it was.
#pragma once

#include <functional>
#include <memory>

#include "graph/plan.hpp"

namespace ftorch::graph {

class PlannedFunction : public std::enable_shared_from_this<PlannedFunction> {
 public:
  // Reads only its arguments and the constants.
  using Function = std::function<std::vector<at::Tensor>(at::TensorList arguments)>;

  // Records the function, and its backward pass if the arguments need one. Throws Unplannable.
  PlannedFunction(Function function, at::TensorList arguments, at::TensorList constants);

  // The arguments have the recorded layouts and kinds, and need the same gradients.
  std::vector<at::Tensor> operator()(std::vector<at::Tensor> arguments) const;

 private:
  class Backward;

  Function function_;
  std::unique_ptr<const Plan> plan_;
  std::vector<size_t> differentiable_arguments_, differentiable_results_;
};

}  // namespace ftorch::graph
