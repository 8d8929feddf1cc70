#include "step/replayer.hpp"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/functions/basic_ops.h>

#include "graph/interceptor.hpp"
#include "graph/node.hpp"

namespace ftorch::step {
namespace {

// A result keeps requires_grad, as it would eagerly, but there is nothing to differentiate.
void give_spent_history(at::Tensor& result) {
  torch::autograd::create_gradient_edge(
      result, graph::make_node<torch::autograd::Error>(
                  "the tensor comes from a replay of a torch_graph, which keeps no autograd "
                  "history; call backward inside the graph's body, or detach the tensor"));
}

// Whoever held it may have changed more than its elements.
bool is_free(const at::Tensor& spare, const graph::View& view, bool has_history) {
  return spare.defined() && spare.use_count() == 1 && spare.storage().use_count() == 1 &&
         spare.scalar_type() == view.kind && spare.sizes() == at::IntArrayRef(view.shape) &&
         spare.strides() == at::IntArrayRef(view.strides) &&
         spare.storage_offset() * view.width() == view.byte_offset &&
         spare.device() == view.device && spare.requires_grad() == has_history;
}

}  // namespace

Replayer::Replayer(const Script& script)
    : script_(script), plan_(script.trace, graph::Plan::Stages::kTogether), frame_(plan_) {
  for (size_t stage = 0; stage < plan_.stages.size(); ++stage) {
    const size_t outputs = plan_.stages[stage].outputs.size();
    memory_.push_back({std::vector<at::Tensor>(script.segments[stage].inputs.size()),
                       std::vector<Spares>(outputs), std::vector<at::Tensor>(outputs)});
    try {
      memory_[stage].capture = graph::Capture::of(plan_, stage);
    } catch (const graph::Unplannable& reason) {
      go_without_capture(stage, reason.what());
    }
  }
}

void Replayer::go_without_capture(size_t stage, const char* reason) {
  path_ = c10::str("replay (no CUDA graph: ", reason, ")");
  memory_[stage].capture.reset();
}

void Replayer::compute(size_t stage) {
  Memory& memory = memory_[stage];
  try {
    if (memory.capture) return memory.capture->run(frame_, memory.outputs);
  } catch (const graph::Unplannable& reason) {
    go_without_capture(stage, reason.what());
  }
  frame_.run(stage, memory.outputs);
}

void Replayer::run() {
  const auto let_go = c10::make_scope_exit([&] {
    kept_values_.clear();
    frame_.finish();
  });
  frame_.bind_constants();
  for (size_t stage = 0; stage < plan_.stages.size(); ++stage) run_stage(stage);
}

void Replayer::bind(const Input& input, size_t stage, at::Tensor& copy) {
  const graph::View& view = input.view;
  if (input.from == Input::From::kValue) {
    const c10::Storage& storage = input.cell->variable().storage();
    if (!input.cell->is_parameter()) kept_values_.push_back(storage);  // a store may replace it
    return frame_.bind(view.buffer, storage.data());
  }
  const HostArray* array = input.cell ? input.cell->array() : nullptr;
  // Later stages must see the content that an array has now.
  if (array && array->location() == view.device && array->is_dense() &&
      array->strides() == at::IntArrayRef(view.strides) && view.byte_offset == 0 &&
      std::cmp_equal(plan_.last_stage[view.buffer], stage)) {
    return frame_.bind(view.buffer, array->data());
  }
  if (!copy.defined()) copy = graph::new_tensor(plan_, view);
  array ? array->read_into(copy) : (void)copy.copy_(input.fetch());
  frame_.bind(view.buffer, copy.storage().data());
}

void Replayer::run_stage(size_t stage) {
  const auto& [inputs, stores, action] = script_.segments[stage];
  auto& [copies, spares, outputs, capture] = memory_[stage];
  const auto& planned = plan_.stages[stage].outputs;
  for (size_t i = 0; i < inputs.size(); ++i) bind(inputs[i], stage, copies[i]);

  const auto has_history = [&](size_t i) { return i < stores.size() && stores[i].had_history; };
  c10::SmallVector<size_t, 16> made;
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].reset();
    for (const at::Tensor& spare : spares[i]) {
      if (!outputs[i].defined() && is_free(spare, planned[i].view, has_history(i))) {
        outputs[i] = spare;
      }
    }
    if (!outputs[i].defined()) made.push_back(i);
  }
  compute(stage);
  for (const size_t i : made) {
    if (has_history(i)) give_spent_history(outputs[i]);
    if (planned[i].needs_storage) spares[i] = {outputs[i], std::move(spares[i][0])};
  }

  for (size_t i = 0; i < stores.size(); ++i) {
    std::optional<Parameter> stays_a_leaf;
    if (stores[i].stays_a_leaf) stays_a_leaf.emplace(share(*stores[i].cell));
    stores[i].cell->commit_store(std::move(outputs[i]));
  }
  if (action.run) action.run(std::span(outputs).subspan(stores.size()));
}

}  // namespace ftorch::step
