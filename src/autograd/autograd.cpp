// ABI: backward, and the gradients that it leaves.
#include "ftorch/autograd.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <utility>
#include <vector>

#include "autograd/history.hpp"
#include "autograd/same_thread.hpp"
#include "core/guard.hpp"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"
#include "tensor/recording.hpp"

using namespace ftorch;

namespace {

// Runs `receive` on results, now and at every replay.
template <class Receive>
void hand_over(std::vector<at::Tensor> results, std::vector<at::Tensor> leaves, Receive receive) {
  Recording* recording = Recording::current();
  if (recording == nullptr) return receive(leaves, results);
  std::vector<const void*> receivers;
  for (const at::Tensor& leaf : leaves) receivers.push_back(leaf.unsafeGetTensorImpl());
  recording->hand_over(std::move(results), std::move(receivers),
                       std::bind_front(receive, std::move(leaves)));
}

void accumulate(const std::vector<at::Tensor>& leaves, std::span<at::Tensor> gradients) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    at::Tensor& total = leaves[i].mutable_grad();
    at::Tensor gradient = std::move(gradients[i]);
    if (!total.defined()) {
      total = std::move(gradient);
    } else if (gradient.defined()) {
      const c10::AutoGradMode no_grad(false);
      total = total.is_sparse() ? gradient.add(total) : total.add_(gradient);
    }
  }
}

// libtorch adds to each gradient as it goes, and may fail halfway. Setting the earlier gradients
// aside until it has finished lets a failed call leave them as they were.
void backward(const at::Tensor& root, const at::Tensor& seed, bool retain_graph) {
  FTORCH_REQUIRE(root.requires_grad(),
                 "the tensor has no autograd history: nothing that it was computed from has "
                 "requires_grad set, or the model's forward was called without requires_grad");
  History history(root);
  std::vector<at::Tensor> leaves = history.leaves();
  if (Recording::current() && history.has_hooks()) {
    refuse_replay("differentiates through earlier work, or through a tensor with a hook");
  }
  std::vector<at::Tensor> earlier;
  earlier.reserve(leaves.size());
  for (const at::Tensor& leaf : leaves) earlier.push_back(std::exchange(leaf.mutable_grad(), {}));
  try {
    // A recording knows backward by the engine.
    if (!Recording::current() && history.can_run_directly()) {
      history.run_directly(seed, retain_graph);
    } else {
      const SameThread same_thread;
      root.backward(seed, retain_graph);
    }
  } catch (...) {
    for (size_t i = 0; i < leaves.size(); ++i) leaves[i].mutable_grad() = earlier[i];
    throw;
  }
  std::vector<at::Tensor>& fresh = earlier;
  for (size_t i = 0; i < leaves.size(); ++i) std::swap(leaves[i].mutable_grad(), fresh[i]);
  hand_over(std::move(fresh), std::move(leaves),
            [retain_graph](const auto& receivers, std::span<at::Tensor> gradients) {
              accumulate(receivers, gradients);
              if (!retain_graph) Cell::end_history_epoch();
            });
}

at::Tensor gradient_of(const Cell& cell) {
  const at::Tensor& gradient = cell.variable().grad();
  FTORCH_REQUIRE(gradient.defined() || cell.gradient_was_cleared(),
                 "the tensor has no gradient yet: no call to backward has reached it");
  return gradient.defined() ? gradient.detach().to_dense() : at::zeros_like(cell.variable());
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
  at::Tensor copy =
      at::empty_like(variable).copy_(conform(given, variable.sizes(), variable.scalar_type(),
                                             variable.device(), "the gradient", "the tensor"));
  hand_over({std::move(copy)}, {variable}, [](const auto& leaves, std::span<at::Tensor> gradients) {
    leaves[0].mutable_grad() = std::move(gradients[0]);
  });
}

}  // namespace

ftorch_status ftorch_tensor_backward(ftorch_tensor tensor, ftorch_flag retain_graph) {
  return replayable_guard(__func__, [&] {
    const at::Tensor& root = lookup<Cell>(tensor, "tensor").variable();
    FTORCH_REQUIRE(root.numel() == 1, "the tensor has shape ", root.sizes(),
                   ", and backward needs an external gradient unless there is one element");
    backward(root, {}, flag_or(retain_graph, false));
  });
}

ftorch_status ftorch_tensor_backward_with(ftorch_tensor tensor, ftorch_tensor external_gradient,
                                          ftorch_flag retain_graph) {
  return replayable_guard(__func__, [&] {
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
  return replayable_guard(__func__, [&] {
    Cell& cell = trainable_leaf(tensor);
    store_result(target, /*is_new=*/false, [&](Loans&) {
      Recording* recording = Recording::current();
      return recording ? recording->fetch(&cell, [&cell] { return gradient_of(cell); })
                       : gradient_of(cell);
    });
  });
}

ftorch_status ftorch_tensor_zero_grad(ftorch_tensor tensor) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay([cell = share(lookup<Cell>(tensor, "tensor"))] { cell->clear_gradient(); });
  });
}

ftorch_status ftorch_tensor_set_gradient(ftorch_tensor tensor, ftorch_tensor gradient) {
  return replayable_guard(__func__, [&] {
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
