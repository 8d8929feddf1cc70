// Backward without libtorch's engine, whose queues and tasks cost more than a small planned step.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace ftorch {

using Nodes = std::vector<torch::autograd::Node*>;

bool has_hooks(torch::autograd::Node* node);

// Whether every node is one that needs nothing from the engine: no hooks, no device streams, and
// gradients that already have the right shape and kind.
bool can_run_directly(const Nodes& nodes);

// `nodes` are all those below `root`. An undefined seed means ones.
void run_directly(Nodes nodes, const at::Tensor& root, at::Tensor seed, bool retain_graph);

}  // namespace ftorch
