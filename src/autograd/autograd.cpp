// ABI: backward, and the gradients that it leaves.
#include "ftorch/autograd.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <c10/util/flat_hash_map.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <utility>
#include <vector>

#include "autograd/direct_backward.hpp"
#include "core/guard.hpp"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

// The root's own node comes first.
Nodes nodes_below(const at::Tensor& root) {
  if (root.is_leaf()) return {};
  constexpr size_t kUsualCount = 32;
  Nodes nodes;
  nodes.reserve(kUsualCount);
  nodes.push_back(root.grad_fn().get());
  ska::flat_hash_set<torch::autograd::Node*> seen(2 * kUsualCount);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const auto& edge : nodes[i]->next_edges()) {
      torch::autograd::Node* next = edge.function.get();
      if (next && seen.insert(next).second) nodes.push_back(next);
    }
  }
  return nodes;
}

std::vector<at::Tensor> leaves_of(const Nodes& nodes) {
  std::vector<at::Tensor> leaves;
  leaves.reserve(nodes.size());
  for (torch::autograd::Node* node : nodes) {
    if (!node->next_edges().empty()) continue;
    auto* accumulator = dynamic_cast<torch::autograd::AccumulateGrad*>(node);
    if (accumulator) leaves.push_back(accumulator->variable);
  }
  return leaves;
}

// libtorch adds to each gradient as it goes, and may fail halfway. Setting the earlier gradients
// aside until it has finished lets a failed call leave them as they were.
void backward(const at::Tensor& root, const at::Tensor& seed, bool retain_graph) {
  FTORCH_REQUIRE(root.requires_grad(),
                 "the tensor has no autograd history: nothing that it was computed from has "
                 "requires_grad set, or the model's forward was called without requires_grad");
  Nodes nodes = nodes_below(root);
  const auto leaves = root.is_leaf() ? std::vector{root} : leaves_of(nodes);
  std::vector<at::Tensor> earlier;
  earlier.reserve(leaves.size());
  for (const at::Tensor& leaf : leaves) earlier.push_back(std::exchange(leaf.mutable_grad(), {}));
  try {
    if (can_run_directly(nodes)) {
      run_directly(std::move(nodes), root, seed, retain_graph);
    } else {
      root.backward(seed, retain_graph);
    }
  } catch (...) {
    for (size_t i = 0; i < leaves.size(); ++i) leaves[i].mutable_grad() = earlier[i];
    throw;
  }
  const c10::AutoGradMode no_grad(false);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!earlier[i].defined()) continue;
    at::Tensor& gradient = leaves[i].mutable_grad();
    if (!gradient.defined()) {
      gradient = earlier[i];
    } else {
      gradient = earlier[i].is_sparse() ? gradient.add(earlier[i]) : earlier[i].add_(gradient);
    }
  }
  if (!retain_graph) Cell::end_history_epoch();
}

Cell& trainable_leaf(ftorch_tensor tensor) {
  Cell& cell = lookup<Cell>(tensor, "tensor");
  FTORCH_REQUIRE(cell.variable().requires_grad(),
                 "the tensor has no gradient, because requires_grad is not set on it");
  FTORCH_REQUIRE(cell.variable().is_leaf(),
                 "the tensor holds the result of a computation; only a leaf, which is a tensor "
                 "constructed with requires_grad and not assigned to since, keeps a gradient");
  return cell;
}

void set_gradient(const Cell& cell, const at::Tensor& given) {
  const at::Tensor& variable = cell.variable();
  const c10::AutoGradMode no_grad(false);
  variable.mutable_grad() =
      at::empty_like(variable).copy_(conform(given, variable.sizes(), variable.scalar_type(),
                                             variable.device(), "the gradient", "the tensor"));
}

}  // namespace

ftorch_status ftorch_tensor_backward(ftorch_tensor tensor, ftorch_flag retain_graph) {
  return guard(__func__, [&] {
    const at::Tensor& root = lookup<Cell>(tensor, "tensor").variable();
    FTORCH_REQUIRE(root.numel() == 1, "the tensor has shape ", root.sizes(),
                   ", and backward needs an external gradient unless there is one element");
    backward(root, {}, flag_or(retain_graph, false));
  });
}

ftorch_status ftorch_tensor_backward_with(ftorch_tensor tensor, ftorch_tensor external_gradient,
                                          ftorch_flag retain_graph) {
  return guard(__func__, [&] {
    const at::Tensor& root = lookup<Cell>(tensor, "tensor").variable();
    const Cell& given = lookup<Cell>(external_gradient, "external gradient");
    const c10::AutoGradMode no_grad(false);
    // A copy, because libtorch may adopt the seed's memory as a leaf's gradient.
    const at::Tensor seed = Loans::during([&](Loans& loans) { return given.read(loans).clone(); });
    backward(root,
             conform(seed, root.sizes(), root.scalar_type(), root.device(), "the external gradient",
                     "the tensor"),
             flag_or(retain_graph, false));
  });
}

ftorch_status ftorch_tensor_get_gradient(ftorch_tensor* target, ftorch_tensor tensor) {
  return guard(__func__, [&] {
    const Cell& cell = trainable_leaf(tensor);
    const at::Tensor& gradient = cell.variable().grad();
    FTORCH_REQUIRE(gradient.defined() || cell.gradient_was_cleared(),
                   "the tensor has no gradient yet: no call to backward has reached it");
    store_result(target, /*is_new=*/false, [&](Loans&) {
      return gradient.defined() ? gradient.detach().to_dense() : at::zeros_like(cell.variable());
    });
  });
}

ftorch_status ftorch_tensor_zero_grad(ftorch_tensor tensor) {
  return guard(__func__, [&] { lookup<Cell>(tensor, "tensor").clear_gradient(); });
}

ftorch_status ftorch_tensor_set_gradient(ftorch_tensor tensor, ftorch_tensor gradient) {
  return guard(__func__, [&] {
    const Cell& cell = trainable_leaf(tensor);
    const Cell& given = lookup<Cell>(gradient, "gradient");
    set_gradient(cell, Loans::during([&](Loans& loans) { return given.read(loans); }));
  });
}

ftorch_status ftorch_tensor_set_gradient_from_array(ftorch_tensor tensor,
                                                    const ftorch_array* gradient) {
  return guard(__func__, [&] {
    const Cell& cell = trainable_leaf(tensor);
    const HostArray array(required(gradient, "gradient"));
    set_gradient(cell, array.can_alias() ? array.alias() : array.read(at::kCPU));
  });
}

ftorch_status ftorch_tensor_set_requires_grad(ftorch_tensor tensor, ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    const at::Tensor& variable = lookup<Cell>(tensor, "tensor").variable();
    const bool trainable = flag_or(requires_grad, true);
    FTORCH_REQUIRE(variable.is_leaf(), "the tensor holds the result of a computation, and only a ",
                   "leaf can be frozen or made trainable; detach it first");
    if (trainable) require_can_have_gradient(variable.scalar_type());
    variable.set_requires_grad(trainable);
    if (!trainable) variable.mutable_grad().reset();
  });
}
