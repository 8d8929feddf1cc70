#include "graph/planned_function.hpp"

#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <optional>

#include "graph/frame.hpp"
#include "graph/node.hpp"
#include "graph/recorder.hpp"
#include "tensor/describe.hpp"
#include "tensor/host_array.hpp"

namespace ftorch::graph {
namespace {

using Tensors = std::vector<at::Tensor>;
using torch::autograd::Node;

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

// Makes the random calls of a forward pass draw what they drew the first time.
class Redraw final : public Interceptor {
 public:
  explicit Redraw(std::span<const at::Generator> draws) : draws_(draws) {}

  void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack) override {
    if (const auto position = generator_position(op)) {
      TORCH_INTERNAL_ASSERT(next_ < draws_.size());
      stack[stack.size() - op.schema().arguments().size() + *position] = draws_[next_++].clone();
    }
    op.callBoxed(stack);
  }

 private:
  std::span<const at::Generator> draws_;
  size_t next_ = 0;
};

// Adds a pass that ends in the results of `compute`, and returns them.
Tensors record(Recorder& recorder, c10::function_ref<Tensors()> compute) {
  Tensors results;
  try {
    const Interceptor::Scope recording(&recorder);
    results = compute();
  } catch (const std::exception&) {
    // TorchScript and autograd replace the exceptions that pass through them.
    if (recorder.refusal().empty()) throw;
  }
  if (!recorder.refusal().empty()) throw Unplannable(recorder.refusal());
  Trace& trace = recorder.trace();
  for (const at::Tensor& result : results) {
    recorder.require_filled(trace.passes.back().outputs.emplace_back(recorder.view_of(result)));
  }
  trace.separate_outputs(static_cast<int>(trace.passes.size()) - 1);
  return results;
}

void bind_all(Frame& frame, const std::vector<int>& buffers, const Tensors& tensors) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] != kNoBuffer) frame.bind(buffers[i], tensors[i].const_data_ptr());
  }
}

}  // namespace

class PlannedFunction::Backward final : public Node {
 public:
  Backward(std::shared_ptr<const PlannedFunction> owner, Frame frame, Tensors arguments,
           std::vector<at::Generator> draws)
      : owner_(std::move(owner)),
        frame_(std::move(frame)),
        arguments_(std::move(arguments)),
        draws_(std::move(draws)) {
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
      const int buffer = owner_->argument_buffers_[i];
      const bool is_read = !as_recorded || (buffer != kNoBuffer && plan.last_stage[buffer] == 1);
      TORCH_CHECK(!is_read || version_of(arguments_[i]) == versions_[i], "a tensor that backward ",
                  "needs, ", describe(arguments_[i]),
                  ", has been modified by an inplace operation, such as an optimizer step");
    }
    if (!as_recorded) return differentiate_eagerly(seeds);

    for (size_t i = 0; i < seeds.size(); ++i) {
      const View& result = plan.stages[0].outputs[owner_->differentiable_results_[i]].view;
      at::Tensor& seed = seeds[i];
      if (seed.strides() != at::IntArrayRef(result.strides) || seed.is_neg() ||
          seed._is_zerotensor()) {
        seed = at::empty_strided(result.shape, result.strides, result.kind).copy_(seed);
      }
    }
    Frame frame = *frame_;
    bind_all(frame, owner_->argument_buffers_, arguments_);
    bind_all(frame, owner_->seed_buffers_, seeds);
    Tensors gradients(num_outputs());
    std::vector<bool> wanted;  // stays empty if all are
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (task_should_compute_output(i)) continue;
      wanted.resize(gradients.size(), true);
      wanted[i] = false;
    }
    frame.run(1, gradients, nullptr, wanted.empty() ? nullptr : &wanted);
    return gradients;
  }

  // For second derivatives, and for results that went unused: a zero gradient isn't none.
  Tensors differentiate_eagerly(const Tensors& seeds) const {
    const bool create_graph = c10::GradMode::is_enabled();
    const c10::AutoGradMode grad_mode(true);
    // Aliases make these partial derivatives, even if one argument was computed from another.
    Tensors aliases;
    for (const at::Tensor& argument : arguments_) aliases.push_back(argument.alias());
    const Tensors results = [&] {
      Redraw redraw(draws_);
      const Interceptor::Scope same_draws(draws_.empty() ? nullptr : &redraw);
      return select(owner_->function_(aliases), owner_->differentiable_results_);
    }();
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
  std::vector<at::Generator> draws_;
  c10::SmallVector<Version, 12> versions_;
};

PlannedFunction::PlannedFunction(Function function, at::TensorList arguments,
                                 at::TensorList constants)
    : function_(std::move(function)) {
  // Leaves over the same memory, so that recording reaches no history, gradient or hook. Each has
  // a storage of its own: arguments that share one now may not at the next call.
  Tensors leaves;
  for (const at::Tensor& argument : arguments) {
    if (!is_plain(argument)) throw Unplannable(kNotPlain);
    if (!argument.is_non_overlapping_and_dense()) {
      throw Unplannable("a tensor has gaps or repeats in memory");
    }
    leaves.push_back(HostArray(argument).alias().set_requires_grad(argument.requires_grad()));
  }
  Recorder recorder(Recorder::Mode::kRehearsal);
  for (const at::Tensor& constant : constants) recorder.add_constant(constant);
  for (const at::Tensor& leaf : leaves) argument_buffers_.push_back(recorder.add_input(leaf));
  const Tensors results = record(recorder, [&] { return function_(leaves); });
  Trace& trace = recorder.trace();
  differentiable_results_ = requiring_grad(results);
  if (!differentiable_results_.empty()) {
    differentiable_arguments_ = requiring_grad(leaves);
    recorder.begin_pass();
    Tensors seeds;
    for (const size_t position : differentiable_results_) {
      const View& result = trace.passes[0].outputs[position];
      seeds.push_back(at::empty_strided(result.shape, result.strides, result.kind).fill_(1));
      seed_buffers_.push_back(recorder.add_input(seeds.back()));
    }
    record(recorder, [&] {
      return torch::autograd::grad(select(results, differentiable_results_),
                                   select(leaves, differentiable_arguments_), seeds,
                                   /*retain_graph=*/false, /*create_graph=*/false,
                                   /*allow_unused=*/true);
    });
  }
  const std::vector<int> numbers = trace.prune();
  for (int& buffer : argument_buffers_) buffer = numbers[buffer];
  for (int& buffer : seed_buffers_) buffer = numbers[buffer];
  plan_ = std::make_unique<const Plan>(trace, Plan::Stages::kSeparate);
}

Tensors PlannedFunction::operator()(Tensors arguments) const {
  Frame frame(*plan_);
  bind_all(frame, argument_buffers_, arguments);
  Tensors results(plan_->stages[0].outputs.size());
  std::vector<at::Generator> draws;
  frame.run(0, results, differentiable_results_.empty() ? nullptr : &draws);
  if (differentiable_results_.empty()) return results;
  const NodePointer node = make_node<Backward>(shared_from_this(), std::move(frame),
                                               std::move(arguments), std::move(draws));
  for (const size_t position : differentiable_results_) {
    torch::autograd::create_gradient_edge(results[position], node);
  }
  return results;
}

}  // namespace ftorch::graph
