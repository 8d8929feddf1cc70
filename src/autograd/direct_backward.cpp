#include "autograd/direct_backward.hpp"

#include <ATen/ops/ones_like.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>

namespace ftorch {

using torch::autograd::Node;

bool has_hooks(Node* node) {
  return !node->pre_hooks().empty() || !node->post_hooks().empty() ||
         !node->tensor_pre_hooks().empty() || !node->retains_grad_hooks().empty() ||
         node->tensor_post_acc_grad_hooks();
}

bool can_run_directly(const Nodes& nodes) {
  constexpr size_t kMostNodes = 256;  // run_directly searches the list
  if (nodes.size() > kMostNodes || torch::autograd::AnomalyMode::is_enabled()) return false;
  bool any_planned = false;
  for (Node* node : nodes) {
    if (has_hooks(node)) return false;
    if (typeid(*node) == typeid(torch::autograd::AccumulateGrad)) continue;
    const std::string name = node->name();
    // Plans run only on the CPU, and stores add the other two, which keep the device.
    if (name != "PlannedBackward" && name != "ViewBackward0" && name != "CloneBackward0") {
      return false;
    }
    any_planned = any_planned || name == "PlannedBackward";
  }
  return any_planned;
}

void run_directly(Nodes nodes, const at::Tensor& root, at::Tensor seed, bool retain_graph) {
  const c10::AutoGradMode no_grad(false);
  // A node's number is higher than those of all that it passes gradients to.
  std::ranges::stable_sort(nodes, std::greater(),
                           [](Node* node) { return node->topological_nr(); });
  std::vector<torch::autograd::variable_list> incoming(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) incoming[i].resize(nodes[i]->num_inputs());
  incoming[0][root.output_nr()] = seed.defined() ? std::move(seed) : at::ones_like(root);

  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = *nodes[i];
    auto gradients = node(std::move(incoming[i]));
    if (!retain_graph) node.release_variables();
    for (size_t k = 0; k < gradients.size(); ++k) {
      const torch::autograd::Edge& edge = node.next_edge(k);
      if (!edge.is_valid() || !gradients[k].defined()) continue;
      const auto next = std::ranges::find(nodes, edge.function.get()) - nodes.begin();
      at::Tensor& total = incoming[next][edge.input_nr];
      total = total.defined() ? total.add(gradients[k]) : std::move(gradients[k]);
    }
  }
}

}  // namespace ftorch
