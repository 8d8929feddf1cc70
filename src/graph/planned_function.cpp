#include "graph/planned_function.hpp"

#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <optional>

#include "graph/frame.hpp"
#include "graph/recorder.hpp"
#include "tensor/describe.hpp"
#include "tensor/host_array.hpp"

namespace ftorch::graph {
namespace {

using Tensors = std::vector<at::Tensor>;
using torch::autograd::Node;
// A shared_ptr or an intrusive_ptr, depending on the release.
using NodePointer = decltype(torch::autograd::Edge::function);

template <class Derived, class Pointer = NodePointer, class... Arguments>
Pointer make_node(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<Node>>) {
    return std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
  } else {
    return c10::make_intrusive<Derived>(std::forward<Arguments>(arguments)...);
  }
}

std::vector<size_t> requiring_grad(const Tensors& tensors) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (c10::GradMode::is_enabled() && tensors[i].requires_grad()) positions.push_back(i);
  }
  return positions;
}

Tensors select(const Tensors& tensors, const std::vector<size_t>& positions) {
  Tensors selected;
  for (const size_t position : positions) selected.push_back(tensors[position]);
  return selected;
}

}  // namespace

class PlannedFunction::Backward final : public Node {
 public:
  Backward(std::shared_ptr<const PlannedFunction> owner, Frame frame, Tensors arguments)
      : owner_(std::move(owner)), frame_(std::move(frame)), arguments_(std::move(arguments)) {
    for (const at::Tensor& argument : arguments_) versions_.push_back(version_of(argument));
    next_edges_.reserve(owner_->differentiable_arguments_.size());
    for (const size_t position : owner_->differentiable_arguments_) {
      add_next_edge(torch::autograd::impl::gradient_edge(arguments_[position]));
    }
  }

  std::string name() const override { return "PlannedBackward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    frame_.reset();
    arguments_.clear();
  }

 private:
  // PyTorch code can also swap a tensor's data for one of another layout, which no counter shows.
  using Version = std::pair<uint32_t, const c10::StorageImpl*>;
  static Version version_of(const at::Tensor& tensor) {
    return {tensor.is_inference() ? 0 : tensor._version(), tensor.storage().unsafeGetStorageImpl()};
  }

  Tensors apply(Tensors&& seeds) override {
    const std::lock_guard lock(mutex_);
    TORCH_CHECK(frame_, torch::autograd::ERR_BACKWARD_TWICE);
    const Plan& plan = *owner_->plan_;
    const bool as_recorded =
        !c10::GradMode::is_enabled() && std::ranges::all_of(seeds, [](const at::Tensor& seed) {
          return seed.defined() && seed.layout() == at::kStrided;
        });
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const bool is_read = !as_recorded || plan.last_stage[plan.stages[0].inputs[i]] == 1;
      TORCH_CHECK(!is_read || version_of(arguments_[i]) == versions_[i], "a tensor that backward ",
                  "needs, ", describe(arguments_[i]),
                  ", has been modified by an inplace operation, such as an optimizer step");
    }
    if (!as_recorded) return differentiate_eagerly(seeds);

    for (size_t i = 0; i < seeds.size(); ++i) {
      const View& result = plan.stages[0].outputs[owner_->differentiable_results_[i]];
      at::Tensor& seed = seeds[i];
      if (seed.strides() != at::IntArrayRef(result.strides) || seed.is_neg() ||
          seed._is_zerotensor()) {
        seed = at::empty_strided(result.shape, result.strides, result.kind).copy_(seed);
      }
    }
    Frame frame = *frame_;
    frame.bind(0, arguments_);
    frame.bind(1, seeds);
    return frame.run(1);
  }

  // For second derivatives, and for results that went unused: a zero gradient isn't none.
  Tensors differentiate_eagerly(const Tensors& seeds) const {
    const bool create_graph = c10::GradMode::is_enabled();
    const c10::AutoGradMode grad_mode(true);
    // Aliases make these partial derivatives, even if one argument was computed from another.
    Tensors aliases;
    for (const at::Tensor& argument : arguments_) aliases.push_back(argument.alias());
    const Tensors results = select(owner_->function_(aliases), owner_->differentiable_results_);
    std::vector<size_t> used;
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (seeds[i].defined()) used.push_back(i);
    }
    if (used.empty()) return Tensors(num_outputs());
    return torch::autograd::grad(select(results, used),
                                 select(aliases, owner_->differentiable_arguments_),
                                 select(seeds, used), /*retain_graph=*/create_graph, create_graph,
                                 /*allow_unused=*/true);
  }

  std::shared_ptr<const PlannedFunction> owner_;
  std::optional<Frame> frame_;
  Tensors arguments_;
  c10::SmallVector<Version, 12> versions_;
};

PlannedFunction::PlannedFunction(Function function, at::TensorList arguments,
                                 at::TensorList constants)
    : function_(std::move(function)) {
  // Leaves over the same memory, so that recording reaches no history, gradient or hook. Each has
  // a storage of its own: arguments that share one now may not at the next call.
  Tensors leaves;
  for (const at::Tensor& argument : arguments) {
    if (!is_plain(argument) || !is_real(argument)) {
      throw Unplannable("a tensor is not real32 or real64 on the CPU");
    }
    if (!argument.is_non_overlapping_and_dense()) {
      throw Unplannable("a tensor has gaps or repeats in memory");
    }
    leaves.push_back(HostArray(argument).alias().set_requires_grad(argument.requires_grad()));
  }
  Recorder recorder(constants);
  const Tensors results = recorder.record(leaves, [&] { return function_(leaves); });
  differentiable_results_ = requiring_grad(results);
  if (!differentiable_results_.empty()) {
    differentiable_arguments_ = requiring_grad(leaves);
    const Tensors roots = select(results, differentiable_results_);
    Tensors seeds;
    for (const size_t position : differentiable_results_) {
      const View& result = recorder.trace().passes[0].outputs[position];
      seeds.push_back(at::empty_strided(result.shape, result.strides, result.kind).fill_(1));
    }
    recorder.record(seeds, [&] {
      return torch::autograd::grad(roots, select(leaves, differentiable_arguments_), seeds,
                                   /*retain_graph=*/false, /*create_graph=*/false,
                                   /*allow_unused=*/true);
    });
  }
  plan_ = std::make_unique<const Plan>(recorder.trace());
}

Tensors PlannedFunction::operator()(Tensors arguments) const {
  Frame frame(*plan_);
  frame.bind(0, arguments);
  Tensors results = frame.run(0);
  if (differentiable_results_.empty()) return results;
  const NodePointer node =
      make_node<Backward>(shared_from_this(), std::move(frame), std::move(arguments));
  for (const size_t position : differentiable_results_) {
    torch::autograd::create_gradient_edge(results[position], node);
  }
  return results;
}

}  // namespace ftorch::graph
