#include "autograd/history.hpp"

#include <ATen/ops/empty_like.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>
#include <queue>

namespace ftorch {
namespace {

using torch::autograd::AccumulateGrad;
using torch::autograd::Node;

// One of libtorch's derivative formulas, a plan, or direct arithmetic.
bool is_plain_formula(const Node& node) {
  const std::string_view type = typeid(node).name();
  return type.starts_with("N5torch8autograd9generated") || type.starts_with("N6ftorch5graph") ||
         type.starts_with("N6ftorch6direct") || typeid(node) == typeid(AccumulateGrad);
}

// A gradient may come in the shape that its operand was broadcast to, or in another kind.
void fit_to_operands(const Node& node, std::vector<at::Tensor>& gradients) {
  for (size_t k = 0; k < gradients.size(); ++k) {
    const torch::autograd::Edge& edge = node.next_edge(k);
    if (!edge.is_valid() || !gradients[k].defined()) continue;
    const auto& operand = edge.function->input_metadata(edge.input_nr);
    if (gradients[k].dtype() != operand.options().dtype() || !operand.is_same_shape(gradients[k])) {
      return torch::autograd::validate_outputs(node.next_edges(), gradients, std::identity());
    }
  }
}

void add_to(at::Tensor& total, at::Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
  } else if (total.layout() != at::kStrided) {
    total = gradient.add(total);
  } else if (total.use_count() == 1 && total.storage().use_count() == 1 &&
             total.is_non_overlapping_and_dense() && !total._is_zerotensor()) {
    total.add_(gradient);
  } else {
    total = total.add(gradient);
  }
}

}  // namespace

History::History(const at::Tensor& root) : root_(root) {
  if (root.is_leaf()) return;
  constexpr size_t kUsualCount = 16;
  entries_.reserve(kUsualCount);
  positions_.reserve(kUsualCount);
  entries_.push_back({root.grad_fn().get()});
  for (size_t i = 0; i < entries_.size(); ++i) {
    for (const auto& edge : entries_[i].node->next_edges()) {
      if (!edge.is_valid()) continue;
      const auto [found, is_first] = positions_.emplace(edge.function.get(), entries_.size());
      if (is_first) entries_.push_back({edge.function.get()});
      ++entries_[found->second].waits_for;
    }
  }
}

std::vector<at::Tensor> History::leaves() const {
  if (root_.is_leaf()) return {root_};
  std::vector<at::Tensor> leaves;
  leaves.reserve(std::min<size_t>(entries_.size(), 16));
  for (const Entry& entry : entries_) {
    if (entry.node->next_edges().empty() && typeid(*entry.node) == typeid(AccumulateGrad)) {
      leaves.push_back(static_cast<AccumulateGrad*>(entry.node)->variable);
    }
  }
  return leaves;
}

bool History::has_hooks() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    Node& node = *entry.node;
    return !node.pre_hooks().empty() || !node.post_hooks().empty() ||
           !node.tensor_pre_hooks().empty() || !node.retains_grad_hooks().empty() ||
           node.tensor_post_acc_grad_hooks();
  });
}

bool History::can_run_directly() const {
  const auto is_simple = [](const Entry& entry) {
    for (size_t i = 0; i < entry.node->num_inputs(); ++i) {
      const auto& result = entry.node->input_metadata(i);
      if (!result.device().is_cpu() || result.is_tensor_subclass()) return false;
    }
    return is_plain_formula(*entry.node);
  };
  return !entries_.empty() && !torch::autograd::AnomalyMode::is_enabled() && !has_hooks() &&
         std::ranges::all_of(entries_, is_simple);
}

void History::run_directly(at::Tensor seed, bool retain_graph) {
  const c10::AutoGradMode no_grad(false);
  entries_[0].gradients.resize(entries_[0].node->num_inputs());
  entries_[0].gradients[root_.output_nr()] =
      seed.defined() ? std::move(seed) : at::empty_like(root_).fill_(1);
  std::priority_queue<std::pair<uint64_t, size_t>> ready;  // the latest operation first
  for (ready.emplace(0, 0); !ready.empty();) {
    Entry& entry = entries_[ready.top().second];
    ready.pop();
    Node& node = *entry.node;
    if (!retain_graph) node.will_release_variables();
    auto gradients = node(std::exchange(entry.gradients, {}));
    if (!retain_graph) node.release_variables();
    fit_to_operands(node, gradients);
    for (size_t k = 0; k < gradients.size(); ++k) {
      const torch::autograd::Edge& edge = node.next_edge(k);
      if (!edge.is_valid()) continue;
      const size_t position = positions_.find(edge.function.get())->second;
      Entry& next = entries_[position];
      next.gradients.resize(next.node->num_inputs());
      if (gradients[k].defined()) add_to(next.gradients[edge.input_nr], std::move(gradients[k]));
      if (--next.waits_for == 0) ready.emplace(next.node->sequence_nr(), position);
    }
  }
}

}  // namespace ftorch
