#include "graph/recorder.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>

#include "core/devices.hpp"
#include "graph/kernels/kernel.hpp"

namespace ftorch::graph {
namespace {

constexpr size_t kMostCalls = 500'000;

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Unplannable(c10::str(parts...));
}

View layout_of(const at::Tensor& tensor, int buffer) {
  return {buffer,
          buffer == kNoBuffer ? 0 : tensor.storage_offset() * tensor.element_size(),
          Extents(tensor.sizes().begin(), tensor.sizes().end()),
          Extents(tensor.strides().begin(), tensor.strides().end()),
          tensor.scalar_type(),
          tensor.device()};
}

bool has_dynamic_shape(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values) {
  if (op.schema().name() != "aten::index") return op.hasTag(at::Tag::dynamic_output_shape);
  return std::ranges::any_of(values[1].toListRef(), [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined() && index.toTensor().element_size() == 1;
  });
}

void require_replayable(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values) {
  const std::string& name = op.schema().name();
  if (has_dynamic_shape(op, values)) refuse(name, " has a shape that depends on the data");
  if (!name.starts_with("aten::")) refuse(name, " is not an ATen operator");
  for (const c10::Argument& result : op.schema().returns()) {
    if (*result.type() != *c10::TensorType::get() &&
        *result.type() != *c10::ListType::ofTensors()) {
      refuse(name, " reads a value");
    }
  }
  for (const char* word : {"resize", "::set_"}) {
    if (name.find(word) != std::string::npos) refuse(name, " changes a tensor's storage");
  }
}

// Batch norm's schema doesn't say that it updates the running statistics.
bool updates_statistics(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values) {
  const auto training = schema.argumentIndexWithName("training");
  return training && values[*training].isBool() && values[*training].toBool() &&
         (schema.argumentIndexWithName("momentum") ||
          schema.argumentIndexWithName("exponential_average_factor"));
}

bool needs_only_form(std::string_view name) {
  return name.ends_with("_like") || name.starts_with("new_");
}

// A tensor with the same shape, strides and kind, in no buffer.
Argument form_of(const at::Tensor& tensor) {
  if (!is_plain(tensor)) refuse(kNotPlain);
  return {Argument::Form::kTensor, {layout_of(tensor, kNoBuffer)}, {}};
}

}  // namespace

bool is_plain(const at::Tensor& tensor) {
  return has_addresses(tensor.device()) && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_neg() && !tensor.is_conj() && !tensor._is_zerotensor() &&
         !tensor.is_quantized() && !tensor.key_set().has(c10::DispatchKey::Python);
}

Recorder::Recorder(Mode mode) : mode_(mode) {
  begin_pass();
}

int Recorder::add_input(const at::Tensor& tensor) {
  return add_buffer(tensor, Buffer::Origin::kInput);
}

void Recorder::add_constant(const at::Tensor& tensor) {
  if (!tensor.defined() || !is_plain(tensor) || find(tensor) != kNoBuffer) return;
  if (tensor.requires_grad()) refuse("a tensor that is no parameter requires a gradient");
  add_buffer(tensor, Buffer::Origin::kConstant);
}

int Recorder::find(const at::Tensor& tensor) const {
  if (!is_plain(tensor)) refuse(kNotPlain);
  if (mode_ == Mode::kRehearsal && !tensor.is_cpu()) refuse("a tensor is on ", tensor.device());
  const auto found = known_.find(storage_of(tensor));
  return found == known_.end() ? kNoBuffer : found->second.buffer;
}

void Recorder::add_alias(const at::Tensor& tensor, int buffer) {
  known_.emplace(storage_of(tensor), Known{tensor.storage().getWeakStorageImpl(), buffer});
}

void Recorder::require_filled(const View& output) const {
  if (unfilled_.contains(output.buffer)) refuse("a result is memory that no operator filled");
}

std::vector<at::Tensor> Recorder::call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                                              at::TensorList arguments,
                                              c10::function_ref<std::vector<at::Tensor>()> run) {
  Call call{{}, function, {}, {}, {}, /*has_effects=*/true};
  attempt([&] { call.arguments.push_back(to_argument(arguments)); });
  const std::vector<at::Tensor> results = run();
  attempt([&] {
    add_results(call, {c10::IValue(results)});
    add_call(std::move(call));
  });
  return results;
}

void Recorder::attempt(c10::function_ref<void()> step) {
  if (!refusal_.empty()) return;
  try {
    step();
  } catch (const Unplannable& reason) {
    refusal_ = reason.what();
    if (mode_ == Mode::kRehearsal) throw;
  }
}

void Recorder::intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  if (schema.name() == "aten::_efficientzerotensor") {  // which would have no memory
    return intercept(c10::Dispatcher::singleton().findSchemaOrThrow("aten::zeros", ""), stack);
  }
  const size_t first = stack.size() - schema.arguments().size();
  saw_backward_ = saw_backward_ || torch::autograd::get_current_graph_task_id() != -1;
  std::optional<Call> call;
  attempt([&] { call = describe(op, torch::jit::last(stack, schema.arguments().size())); });
  if (!call) return op.callBoxed(stack);

  if (const auto position = generator_position(op); position && mode_ == Mode::kRehearsal) {
    if (!own_generator_) own_generator_ = at::detail::createCPUGenerator();
    stack[first + *position] = *own_generator_;
  }
  // Keeps the operands until a kernel has read them too.
  const torch::jit::Stack operands(stack.begin() + first, stack.end());
  const bool in_place = !call->written.empty() && schema.name().ends_with('_');
  if (in_place) call->results = call->arguments[0].views;
  const bool is_done = in_place && schema.returns().size() == 1 && run_kernel(*call);
  is_done ? stack.resize(first + 1) : op.callBoxed(stack);

  attempt([&] {
    call->results.clear();
    add_results(*call, torch::jit::last(stack, schema.returns().size()));
    // An operator that returns nothing is a check.
    call->has_effects = call->has_effects || schema.returns().empty();
    if (call->written.empty() && !call->has_effects) return;  // a view
    if (!schema.is_mutable()) run_kernel(*call);
    add_call(std::move(*call));
  });
}

Call Recorder::describe(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values) {
  require_replayable(op, values);
  const c10::FunctionSchema& schema = op.schema();
  const bool is_random = op.hasTag(at::Tag::nondeterministic_seeded) &&
                         // Attention is tagged for a dropout that its CPU kernel refuses.
                         schema.name().find("flash_attention_for_cpu") == std::string::npos;
  const bool has_state = updates_statistics(schema, values);
  if (mode_ == Mode::kRehearsal) {
    if (has_state) refuse(schema.name(), " updates the model's state");
    const auto position = generator_position(op);
    if (is_random && (!position || !values[*position].isNone() || trace_.passes.size() > 1)) {
      refuse(schema.name(), " draws random numbers in a way that cannot be rehearsed");
    }
  }
  Call call{op, {}, {}, {}, {}, is_random || has_state};
  for (size_t i = 0; i < values.size(); ++i) {
    const Argument& argument = call.arguments.emplace_back(i == 0 && needs_only_form(call.name())
                                                               ? form_of(values[0].toTensor())
                                                               : to_argument(values[i]));
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite() || op.hasTag(at::Tag::inplace_view)) continue;
    // An `out=` form may resize its argument.
    if (schema.arguments()[i].is_out()) refuse(schema.name(), " writes to an out= argument");
    if (argument.literal.isTensor()) refuse(schema.name(), " changes a number");
    for (const View& view : argument.views) add_write(call, view);
  }
  return call;
}

void Recorder::add_write(Call& call, const View& view) const {
  const Buffer& buffer = trace_.buffers[view.buffer];
  if (buffer.origin == Buffer::Origin::kConstant && mode_ == Mode::kLive) {
    call.has_effects = true;
  } else if (buffer.origin != Buffer::Origin::kComputed ||
             buffer.pass + 1 != std::ssize(trace_.passes)) {
    refuse(call.op->schema().name(), " changes an input or the model's state");
  }
  call.written.push_back(view.buffer);
}

Argument Recorder::to_argument(const c10::IValue& value) {
  Argument argument;
  if (value.isTensorList() || value.isOptionalTensorList()) {
    argument.form = value.isTensorList() ? Argument::Form::kList : Argument::Form::kOptionalList;
    for (const c10::IValue& item : value.toListRef()) {
      argument.views.push_back(item.isNone() ? View() : view_of(item.toTensor()));
    }
    return argument;
  }
  // libtorch turns numbers into tensors without a call.
  const bool is_tensor = value.isTensor() && value.toTensor().defined() &&
                         (find(value.toTensor()) != kNoBuffer || value.toTensor().dim() > 0);
  if (!is_tensor) return {Argument::Form::kLiteral, {}, value};
  return {Argument::Form::kTensor, {view_of(value.toTensor())}, {}};
}

bool Recorder::run_kernel(const Call& call) const {
  const Kernel kernel = mode_ == Mode::kLive ? single_kernel(call) : Kernel();
  if (kernel) kernel(addresses_.data());
  return static_cast<bool>(kernel);
}

void Recorder::add_results(Call& call, c10::ArrayRef<c10::IValue> results) {
  size_t created = 0, existing = 0;
  for (const c10::IValue& result : results) {
    for (const c10::IValue& item : items_of(result)) {
      const at::Tensor& tensor = item.toTensor();
      if (tensor.defined() && find(tensor) == kNoBuffer) {
        call.written.push_back(add_buffer(tensor, Buffer::Origin::kComputed));
        ++created;
      } else {
        existing += tensor.defined();
      }
      call.results.push_back(view_of(tensor));
    }
  }
  const bool is_mutable = call.op && call.op->schema().is_mutable();
  if ((created > 0 && is_mutable) || (existing > 0 && (created > 0 || call.opaque))) {
    refuse(call.name(), " mixes new results with existing memory");
  }
}

void Recorder::add_call(Call call) {
  if (++call_count_ > kMostCalls) refuse("there are more than ", kMostCalls, " operations");
  // C++ code can fill an empty tensor through its pointer, which a replay would not repeat.
  const std::string_view name = call.name();
  if (name.find("empty") != name.npos) {
    if (trace_.buffers[call.written[0]].bytes > 0) unfilled_.insert(call.written[0]);
  } else {
    const bool fills = name == "copy" || name == "fill" || name == "zero" ||
                       (call.op && call.op->hasTag(at::Tag::nondeterministic_seeded));
    if (fills && !call.written.empty()) unfilled_.erase(call.written[0]);
    call.for_each_buffer([&](int buffer) {
      if (unfilled_.contains(buffer)) refuse(name, " reads memory that no operator filled");
    });
  }
  trace_.passes.back().calls.push_back(std::move(call));
}

int Recorder::add_buffer(const at::Tensor& tensor, Buffer::Origin origin) {
  const int buffer = static_cast<int>(trace_.buffers.size());
  const bool is_constant = origin == Buffer::Origin::kConstant;
  trace_.buffers.push_back({origin, tensor.storage().nbytes(),
                            static_cast<int>(trace_.passes.size()) - 1,
                            is_constant ? tensor.storage() : c10::Storage()});
  addresses_.resize(trace_.buffers.size());
  add_alias(tensor, buffer);
  return buffer;
}

View Recorder::view_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const int buffer = find(tensor);
  if (buffer == kNoBuffer) refuse("a tensor was made outside ATen's operators");
  addresses_[buffer] = static_cast<std::byte*>(const_cast<void*>(tensor.storage().data()));
  return layout_of(tensor, buffer);
}

}  // namespace ftorch::graph
