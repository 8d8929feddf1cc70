#include "step/script_writer.hpp"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <utility>

namespace ftorch::step {
namespace {

using graph::Unplannable;

class Hook final : public torch::autograd::FunctionPreHook {
 public:
  explicit Hook(std::function<void()> notice) : notice_(std::move(notice)) {}
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& gradients) override {
    notice_();
    return gradients;
  }

 private:
  std::function<void()> notice_;
};

void when_differentiated(const at::Tensor& value, std::function<void()> notice) {
  if (value.grad_fn()) value.grad_fn()->add_pre_hook(std::make_unique<Hook>(std::move(notice)));
}

}  // namespace

// While one exists, the core works as if nothing were being recorded.
class ScriptWriter::Pause {
 public:
  ~Pause() { CallRecorder::current = recorder_; }

 private:
  CallRecorder* recorder_ = std::exchange(CallRecorder::current, nullptr);
  graph::Interceptor::Scope unseen_{nullptr};
};

ScriptWriter::ScriptWriter(std::span<const Cell* const> expected) {
  for (const Cell* cell : expected) watch_.add(*cell);
}

void ScriptWriter::attempt(c10::function_ref<void()> step) {
  {
    const Pause pause;
    recorder_.attempt(step);
  }
  if (!refusal().empty() && CallRecorder::current == this) CallRecorder::current = nullptr;
}

void ScriptWriter::refuse(const std::string& reason) {
  attempt([&] { throw Unplannable(reason); });
}

void ScriptWriter::record_call(const char* function, c10::function_ref<void()> body) {
  function_ = function;
  objects_.clear();
  if (graph::has_pytorch_modes()) refuse("a PyTorch mode such as autocast is on");
  try {
    const graph::Interceptor::Scope recording(&recorder_);
    body();
  } catch (...) {
    a_call_failed_ = refusal().empty();
    refuse(std::string("a call of ") + function + " failed");
    throw;
  }
  attempt([] {});  // stops if the recorder has refused
}

const ScriptWriter::Met& ScriptWriter::meet(Object& object, bool is_new) {
  const auto [entry, is_first] = met_.try_emplace(&object, Met{object.weak_from_this(), is_new});
  if (!is_first || is_new) return entry->second;
  if (object.type() == &Cell::kType) {
    const auto& cell = static_cast<const Cell&>(object);
    // Only declared, or a temporary that Fortran's assignment made.
    entry->second.is_new = !cell.variable().defined() || (cell.names == 0 && !cell.is_parameter());
    if (entry->second.is_new) return entry->second;
    if (!graph::is_plain(cell.variable())) throw Unplannable(graph::kNotPlain);
    watch_.add(cell);
    when_differentiated(cell.variable(), [] {
      refuse_replay("differentiates through work that was done before it began");
    });
  }
  conditions_.add_object(object);
  return entry->second;
}

void ScriptWriter::use(Object& object) {
  attempt([&] {
    if (!meet(object).is_new) objects_.push_back(&object);
  });
}

void ScriptWriter::add_input(const at::Tensor& value, Input input) {
  if (recorder_.find(value) == graph::kNoBuffer) recorder_.add_input(value);
  input.view = recorder_.view_of(value);
  // Values are all found before the first action, which changes them only in place.
  (input.from == Input::From::kValue ? segments_.front() : segments_.back())
      .inputs.push_back(std::move(input));
}

at::Tensor ScriptWriter::read(const Cell& cell, c10::function_ref<at::Tensor()> plainly) {
  attempt([&] {
    meet(const_cast<Cell&>(cell));
    watch_.check(cell);
    const auto holds_back = [&](const Cell* stored) {
      return stored != &cell && !met_.at(stored).alive.expired() && may_overlap(*stored, cell);
    };
    if (std::ranges::any_of(pending_arrays_, holds_back)) end_segment({});
  });
  if (const auto pending = pending_of_.find(&cell);
      pending != pending_of_.end() && pending->second->elements.defined() && refusal().empty()) {
    return cell.array()->allocate_like(cell.variable().device()).copy_(pending->second->elements);
  }
  at::Tensor value;
  {
    const Pause pause;
    value = plainly();
  }
  attempt([&] { add_read(cell, value); });
  return value;
}

void ScriptWriter::add_read(const Cell& cell, const at::Tensor& value) {
  const bool is_known = recorder_.find(value) != graph::kNoBuffer;
  Met& met = met_.at(&cell);
  if (met.is_new || (is_known && (met.has_value || cell.array()))) return;
  if (!cell.array()) {
    met.has_value = true;
    if (is_known) require_shared_storage(cell, value);
    return add_input(value, {Input::From::kValue, {}, &cell, &cell, {}});
  }
  // Every read of an array makes a storage of its own.
  const auto [first, is_first] = arrays_read_.try_emplace(&cell);
  if (!is_first && value.storage_offset() == 0 &&
      value.strides() == at::IntArrayRef(first->second.strides)) {
    return recorder_.add_alias(value, first->second.buffer);
  }
  add_input(value, {Input::From::kArray, {}, &cell, &cell, {}});
  first->second = segments_.back().inputs.back().view;
}

// Cells that share memory are one input, so they must go on sharing it.
void ScriptWriter::require_shared_storage(const Cell& cell, const at::Tensor& value) {
  const int buffer = recorder_.find(value);
  const graph::Buffer& memory = recorder_.trace().buffers[buffer];
  const auto& inputs = segments_.front().inputs;
  const auto other =
      std::ranges::find(inputs, buffer, [](const Input& in) { return in.view.buffer; });
  if (memory.constant) {
    conditions_.add([&cell, storage = memory.constant] {
      return cell.variable().storage().is_alias_of(storage);
    });
  } else if (other != inputs.end() && other->from == Input::From::kValue) {
    conditions_.add(
        [&cell, first = other->cell] { return cell.variable().is_alias_of(first->variable()); });
  } else {
    throw Unplannable("a tensor shares its memory with a result");
  }
}

void ScriptWriter::store(Cell& cell, const at::Tensor& prepared,
                         c10::function_ref<void()> plainly) {
  attempt([&] {
    meet(cell);
    watch_.check(cell);
    add_store(cell, prepared);
    // A parameter changes in place, which only happens between passes.
    if (cell.is_parameter()) end_segment({});
  });
  const Pause pause;
  plainly();
  if (refusal().empty()) watch_.accept(cell);
}

void ScriptWriter::add_constructed(Cell& cell) {
  attempt([&] {
    if (cell.variable().requires_grad())
      throw Unplannable("the body constructs a trainable tensor");
    meet(cell, /*is_new=*/true);
    add_store(cell, cell.variable());
  });
}

void ScriptWriter::add_store(Cell& cell, const at::Tensor& value) {
  Met& met = met_.at(&cell);
  met.has_value = met.has_value || !cell.is_parameter();
  const auto [entry, is_first] = pending_of_.try_emplace(&cell);
  if (!is_first) pending_.erase(entry->second);
  if (is_first && cell.array()) pending_arrays_.push_back(&cell);
  const bool keeps_elements = cell.array() && !value.requires_grad();
  entry->second = pending_.insert(pending_.end(),
                                  {{&cell, met.is_new, value.requires_grad(), cell.is_parameter()},
                                   recorder_.view_of(value),
                                   keeps_elements ? value : at::Tensor()});
}

void ScriptWriter::end_segment(Action action, at::TensorList results) {
  Segment& segment = segments_.back();
  auto& outputs = recorder_.trace().passes.back().outputs;
  for (const Pending& pending : pending_) {
    if (met_.at(pending.store.cell).alive.expired()) continue;
    segment.stores.push_back(pending.store);
    outputs.push_back(pending.view);
  }
  for (const at::Tensor& result : results) outputs.push_back(recorder_.view_of(result));
  segment.action = std::move(action);
  pending_.clear();
  pending_of_.clear();
  pending_arrays_.clear();
  arrays_read_.clear();
  segments_.emplace_back();
  recorder_.begin_pass();
}

void ScriptWriter::act(Action action, Tensors results) {
  attempt([&] {
    watch_.check_all();
    end_segment(action, results);
  });
  const Pause pause;
  action.run(results);
  if (refusal().empty()) watch_.accept_all();
}

void ScriptWriter::record_action(std::function<void()> action, c10::ArrayRef<double> numbers) {
  act({function_, objects_, numbers.vec(),
       [action = std::move(action)](std::span<at::Tensor>) { action(); }},
      {});
}

void ScriptWriter::hand_over(Tensors results, std::vector<const void*> receivers, Receive receive) {
  act({function_, std::move(receivers), {}, std::move(receive)}, std::move(results));
}

at::Tensor ScriptWriter::fetch(const void* source, Fetch get) {
  at::Tensor value;
  {
    const Pause pause;
    value = get().clone();
  }
  attempt([&] { add_input(value, {Input::From::kFetch, {}, nullptr, source, std::move(get)}); });
  return value;
}

Recording::Tensors ScriptWriter::call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                                             at::TensorList arguments) {
  return recorder_.call_opaque(function, arguments, [&] {
    const Pause pause;
    return ftorch::call_opaque(function, arguments);
  });
}

void ScriptWriter::add_constants(at::TensorList constants) {
  attempt([&] {
    for (const at::Tensor& constant : constants) recorder_.add_constant(constant);
  });
}

void ScriptWriter::require(std::function<bool()> condition) {
  conditions_.add(std::move(condition));
}

// Drops the stores into temporaries, which are gone or have no name.
void ScriptWriter::keep_lasting_stores(const HistoryFlag& history_is_used) {
  std::unordered_set<const Cell*> seen;
  for (size_t index = 0; index < segments_.size(); ++index) {
    auto& stores = segments_[index].stores;
    auto& outputs = recorder_.trace().passes[index].outputs;
    size_t kept = 0;
    for (size_t i = 0; i < stores.size(); ++i) {
      Cell* cell = stores[i].cell;
      if (met_.at(cell).alive.expired() || (stores[i].is_new_cell && cell->names == 0)) continue;
      recorder_.require_filled(outputs[i]);
      stores[kept] = stores[i];
      std::swap(outputs[kept++], outputs[i]);
      if (!seen.insert(cell).second) continue;
      if (stores[i].is_new_cell) conditions_.add_result(*cell);
      if (cell->variable().is_leaf()) continue;
      if (!recorder_.saw_backward()) {
        throw Unplannable("the body leaves autograd history for a later backward");
      }
      when_differentiated(cell->variable(), [history_is_used] { *history_is_used = true; });
    }
    outputs.erase(outputs.begin() + kept, outputs.begin() + stores.size());
    stores.resize(kept);
    recorder_.trace().separate_outputs(static_cast<int>(index));
  }
}

std::optional<Script> ScriptWriter::finish(const HistoryFlag& history_is_used) {
  graph::Trace& trace = recorder_.trace();
  attempt([&] {
    if (!conditions_.settings_are_unchanged())
      throw Unplannable("the body leaves a setting changed");
    watch_.check_all();
    end_segment({});
    segments_.pop_back();
    trace.passes.pop_back();
    keep_lasting_stores(history_is_used);
  });
  if (!refusal().empty()) return {};
  const std::vector<int> numbers = trace.prune();
  for (Segment& segment : segments_) {
    for (Input& input : segment.inputs) input.view.buffer = numbers[input.view.buffer];
    std::erase_if(segment.inputs, [&](const Input& input) {
      return input.view.buffer == graph::kNoBuffer || trace.buffers[input.view.buffer].constant;
    });
  }
  return Script{std::move(conditions_), std::move(trace), std::move(segments_)};
}

}  // namespace ftorch::step
