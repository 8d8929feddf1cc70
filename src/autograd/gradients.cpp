#include "autograd/gradients.hpp"

#include <ATen/Context.h>
#include <ATen/Dispatch.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <limits>

#include "autograd/same_thread.hpp"
#include "core/error.hpp"
#include "graph/node.hpp"
#include "tensor/host_array.hpp"

namespace ftorch {
namespace {

using torch::autograd::Node;

class AdjointNode final : public Node {
 public:
  AdjointNode(Edges edges, const Tensors& saved, Adjoint adjoint, const char* what)
      : Node(std::move(edges)), adjoint_(std::move(adjoint)), what_(what) {
    for (const at::Tensor& tensor : saved)
      saved_.emplace_back(tensor.detach(), /*is_output=*/false);
  }

  std::string name() const override { return "AdjointBackward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (auto& variable : saved_) variable.reset_data();
  }

 private:
  Tensors apply(Tensors&& seeds) override {
    Tensors saved;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& variable : saved_) saved.push_back(variable.unpack());
    }
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i].defined()) seeds[i] = input_metadata(i).zeros_like();
    }
    const Tensors found = [&] {
      const c10::AutoGradMode no_grad(false);
      return adjoint_(std::move(saved), seeds, next_edges());
    }();
    if (!c10::GradMode::is_enabled()) return found;

    // Left with no history, they would pass for constants, and second derivatives for zero.
    Tensors marked;
    for (const at::Tensor& gradient : found) marked.push_back(gradient.detach());
    Edges edges = edges_of(seeds);
    edges.insert(edges.end(), next_edges().begin(), next_edges().end());
    set_dead_end(
        marked, std::move(edges),
        c10::str(what_,
                 " has only an adjoint, so no second derivative or jvp can pass through it"));
    return marked;
  }

  Adjoint adjoint_;
  const char* what_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace

Tensors gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& seeds,
                  bool create_graph, bool retain_graph) {
  Tensors roots, root_seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    root_seeds.push_back(create_graph ? seeds[i] : seeds[i].detach());
  }
  if (roots.empty() || inputs.empty()) return Tensors(inputs.size());
  const SameThread same_thread;
  Tensors found = torch::autograd::grad(roots, inputs, root_seeds, retain_graph, create_graph,
                                        /*allow_unused=*/true);
  for (at::Tensor& gradient : found) {
    if (!gradient.defined()) continue;
    // libtorch's zero tensors have no memory.
    gradient = gradient._is_zerotensor() ? at::zeros_like(gradient) : gradient.to_dense();
  }
  return found;
}

Tensors or_zeros(Tensors gradients, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = at::zeros_like(inputs[i]);
  }
  return gradients;
}

Edges edges_of(const Tensors& tensors) {
  Edges edges;
  for (const at::Tensor& tensor : tensors)
    edges.push_back(torch::autograd::impl::gradient_edge(tensor));
  return edges;
}

void set_adjoint(const Tensors& results, Edges edges, const Tensors& saved, Adjoint adjoint,
                 const char* what) {
  const auto node =
      graph::make_node<AdjointNode>(std::move(edges), saved, std::move(adjoint), what);
  for (at::Tensor result : results) torch::autograd::create_gradient_edge(result, node);
}

void set_dead_end(const Tensors& results, Edges edges, std::string cause) {
  set_adjoint(
      results, std::move(edges), {},
      [cause = std::move(cause)](Tensors, const Tensors&, const Edges&) -> Tensors {
        fail(FTORCH_BAD_ARGUMENT, cause);
      },
      "");
}

double epsilon_of(at::ScalarType kind) {
  return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, kind, "a derivative", [] {
    return static_cast<double>(std::numeric_limits<scalar_t>::epsilon());
  });
}

bool differ_beyond_rounding(const at::Tensor& found, const at::Tensor& expected) {
  if (found.sizes() != expected.sizes() || found.dtype() != expected.dtype()) return true;
  // Without ATen, since a recording refuses calls that read values.
  if (found.is_cpu() && !found.is_complex() && HostArray(found).has_same_bits(expected))
    return false;
  if (!expected.is_floating_point() || expected.numel() == 0) return !found.equal(expected);
  const c10::AutoGradMode no_grad(false);
  const double tolerance = std::sqrt(epsilon_of(expected.scalar_type()));
  return found.sub(expected).abs().max().item<double>() >
         tolerance * expected.abs().max().item<double>();
}

RandomState::RandomState(at::Device device)
    : generator_(at::globalContext().defaultGenerator(device)), state_(current()) {}

at::Tensor RandomState::current() const {
  const std::lock_guard lock(generator_.mutex());
  return generator_.get_state();
}

void RandomState::restore() const {
  const std::lock_guard lock(generator_.mutex());
  generator_.set_state(state_);
}

bool RandomState::has_moved() const {
  return !HostArray(state_).has_same_bits(current());
}

}  // namespace ftorch
