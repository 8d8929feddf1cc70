// A TorchScript module's forward as a pure function of its inputs and parameters.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include "graph/planned_function.hpp"

namespace ftorch {

// Appends a result's tensors, or fails if it holds anything else.
void collect_tensors(c10::IValue&& result, std::vector<at::Tensor>& tensors);

// `arguments` are the inputs, then the `parameter_count` distinct parameters of the module.
// Throws graph::Unplannable.
std::shared_ptr<const graph::PlannedFunction> plan_forward(const torch::jit::Module& module,
                                                           at::TensorList arguments,
                                                           size_t parameter_count);

}  // namespace ftorch
