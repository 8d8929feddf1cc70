// A TorchScript module's forward as a function of its inputs and parameters.
#pragma once

#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "graph/function.hpp"

namespace ftorch {

// Appends a result's tensors, or fails if it holds anything else.
void collect_tensors(c10::IValue&& result, std::vector<at::Tensor>& tensors);

class ScriptFunction {
 public:
  explicit ScriptFunction(torch::jit::Function& forward);

  // For the module as it is now. Its distinct `parameters` follow the inputs among the arguments.
  // Throws graph::Unplannable.
  graph::Recordable bind(const torch::jit::Module& module, size_t input_count,
                         std::vector<at::Tensor> parameters) const;

 private:
  c10::FunctionSchema schema_;
  torch::jit::Code code_;
  std::vector<at::Tensor> constants_;
  std::string refusal_;
};

}  // namespace ftorch
