#include "graph/recorder.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>

namespace ftorch::graph {
namespace {

// The one key below autograd that libtorch leaves to others.
constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;

thread_local Recorder* active = nullptr;

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

// What makes the call impure, if anything.
const char* impurity(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values) {
  if (op.hasTag(at::Tag::nondeterministic_seeded)) return "draws random numbers";
  if (op.hasTag(at::Tag::dynamic_output_shape)) return "has a shape that depends on the data";
  const c10::FunctionSchema& schema = op.schema();
  if (!schema.name().starts_with("aten::")) return "is not an ATen operator";
  for (const c10::Argument& result : schema.returns()) {
    if (*result.type() != *c10::TensorType::get() &&
        *result.type() != *c10::ListType::ofTensors()) {
      return "reads a value";
    }
  }
  for (const char* word : {"resize", "::set_"}) {
    if (schema.name().find(word) != std::string::npos) return "changes a tensor's storage";
  }
  // Batch norm's schema doesn't say that it updates the running statistics.
  const auto training = schema.argumentIndexWithName("training");
  if (training && values[*training].isBool() && values[*training].toBool()) {
    return "updates the model's state";
  }
  return nullptr;
}

}  // namespace

bool is_plain(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_neg() && !tensor._is_zerotensor() && !tensor.is_quantized() &&
         !tensor.key_set().has(c10::DispatchKey::Python);
}

bool is_real(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble;
}

Recorder::Recorder(at::TensorList constants) {
  static const bool can_record = [] {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kKey)) return false;
    // Never destroyed: the dispatcher may be gone by then.
    auto* library = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return true;
  }();
  if (!can_record) throw Unplannable("another library holds the dispatch key for recording");
  for (const at::Tensor& constant : constants) {
    if (constant.has_storage()) constants_.insert(storage_of(constant));
  }
}

std::vector<at::Tensor> Recorder::record(at::TensorList inputs,
                                         c10::function_ref<std::vector<at::Tensor>()> compute) {
  Pass& pass = trace_.passes.emplace_back();
  for (const at::Tensor& input : inputs) {
    pass.inputs.push_back(add_buffer(input, Buffer::Origin::kInput));
  }
  first_buffer_of_pass_ = static_cast<int>(trace_.buffers.size());

  active = this;
  const auto deactivate = c10::make_scope_exit([] { active = nullptr; });
  const c10::impl::IncludeDispatchKeyGuard recording(kKey);
  std::vector<at::Tensor> outputs;
  try {
    outputs = compute();
  } catch (const std::exception&) {
    // TorchScript and autograd replace the exceptions that pass through them.
    if (!refusal_.empty()) throw Unplannable(refusal_);
    throw;
  }
  for (const at::Tensor& output : outputs) {
    View view = output.defined() ? view_of(output) : View();
    const bool has_own_buffer = view.buffer >= first_buffer_of_pass_ &&
                                !unfilled_.contains(view.buffer) &&
                                output.is_non_overlapping_and_dense() &&
                                trace_.buffers[view.buffer].origin == Buffer::Origin::kComputed &&
                                std::ranges::count(pass.outputs, view.buffer, &View::buffer) == 0;
    if (output.defined() && !has_own_buffer) view = view_of(output.detach().clone());
    pass.outputs.push_back(std::move(view));
  }
  return outputs;
}

void Recorder::intercept(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard not_the_calls_inside(kKey);
  if (active == nullptr) return op.callBoxed(stack);
  active->record_call(op, *stack);
}

void Recorder::record_call(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto values = torch::jit::last(stack, schema.arguments().size());
  if (const char* reason = impurity(op, values)) refuse(schema.name() + " " + reason);

  Call call{op, {}, {}, {}};
  for (size_t i = 0; i < values.size(); ++i) {
    const Argument& argument = call.arguments.emplace_back(to_argument(values[i], schema.name()));
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite()) continue;
    for (const View& view : argument.views) {
      if (view.buffer < first_buffer_of_pass_ ||
          trace_.buffers[view.buffer].origin != Buffer::Origin::kComputed) {
        refuse(schema.name() + " changes an input or the model's state");
      }
      // An `out=` form may resize its argument.
      if (schema.arguments()[i].is_out()) refuse(schema.name() + " writes to an out= argument");
      if (!op.hasTag(at::Tag::inplace_view)) call.written.push_back(view.buffer);
    }
  }

  const size_t buffers_before = trace_.buffers.size();
  {
    const at::AutoDispatchBelowADInplaceOrView already_past_autograd;
    op.callBoxed(stack);
  }
  for (const c10::IValue& result : torch::jit::last(stack, schema.returns().size())) {
    if (result.isTensorList()) {
      for (const at::Tensor& tensor : result.toTensorVector()) add_result(call, tensor);
    } else {
      add_result(call, result.toTensor());
    }
  }
  if (call.written.empty()) return;  // a view
  track_unfilled(call);
  const size_t created = trace_.buffers.size() - buffers_before;
  const size_t defined =
      call.results.size() - std::ranges::count(call.results, kNoBuffer, &View::buffer);
  if (created != (schema.is_mutable() ? 0 : defined)) {
    refuse(schema.name() + " mixes new results with existing memory");
  }
  trace_.passes.back().calls.push_back(std::move(call));
}

// C++ code can fill an empty tensor through its pointer, which a replay would not repeat.
void Recorder::track_unfilled(const Call& call) {
  const std::string& name = call.op.schema().name();
  if (name.find("empty") != std::string::npos) {
    if (trace_.buffers[call.written[0]].bytes > 0) unfilled_.insert(call.written[0]);
    return;
  }
  if (name == "aten::copy_" || name == "aten::fill_" || name == "aten::zero_") {
    unfilled_.erase(call.written[0]);
  }
  for (const Argument& argument : call.arguments) {
    for (const View& view : argument.views) {
      if (unfilled_.contains(view.buffer)) refuse(name + " reads memory that no operator filled");
    }
  }
}

Argument Recorder::to_argument(const c10::IValue& value, const std::string& op_name) {
  Argument argument;
  if (value.isTensorList()) {
    argument.is_list = true;
    for (const at::Tensor& tensor : value.toTensorVector()) {
      argument.views.push_back(tensor.defined() ? view_of(tensor) : View());
    }
  } else if (value.isTensor() && value.toTensor().defined()) {
    argument.views.push_back(view_of(value.toTensor()));
    // A number in a tensor's clothes takes the other operand's kind, which a view cannot say.
    if (value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) argument.literal = value;
  } else if (value.isOptionalTensorList()) {
    refuse(op_name + " indexes with tensors");
  } else {
    argument.literal = value;
  }
  return argument;
}

void Recorder::add_result(Call& call, const at::Tensor& result) {
  if (result.defined() && !(is_plain(result) && is_known(result))) {
    const bool is_allowed =
        is_real(result) || result.scalar_type() == at::kBool || result.numel() == 0;
    if (!is_plain(result) || !is_allowed) {
      refuse(call.op.schema().name() + " gives a tensor that is not real and dense");
    }
    call.written.push_back(add_buffer(result, Buffer::Origin::kComputed));
  }
  call.results.push_back(result.defined() ? view_of(result) : View());
}

int Recorder::add_buffer(const at::Tensor& tensor, Buffer::Origin origin) {
  const int buffer = static_cast<int>(trace_.buffers.size());
  const bool is_constant = origin == Buffer::Origin::kConstant;
  trace_.buffers.push_back(
      {origin, tensor.storage().nbytes(), is_constant ? tensor.storage() : c10::Storage()});
  known_.emplace(storage_of(tensor), Known{tensor.storage().getWeakStorageImpl(), buffer});
  return buffer;
}

bool Recorder::is_known(const at::Tensor& tensor) const {
  return known_.contains(storage_of(tensor));
}

View Recorder::view_of(const at::Tensor& tensor) {
  if (!is_plain(tensor)) refuse("a tensor is not dense and on the CPU");
  if (!is_known(tensor)) {
    const bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
    if (!is_number && !constants_.contains(storage_of(tensor))) {
      refuse("a tensor was made outside ATen's operators");
    }
    if (tensor.requires_grad()) refuse("a tensor that is no parameter requires a gradient");
    add_buffer(tensor, Buffer::Origin::kConstant);
  }
  const Known& known = known_.at(storage_of(tensor));
  return {known.buffer, tensor.storage_offset() * tensor.element_size(),
          Extents(tensor.sizes().begin(), tensor.sizes().end()),
          Extents(tensor.strides().begin(), tensor.strides().end()), tensor.scalar_type()};
}

void Recorder::refuse(const std::string& reason) {
  refusal_ = reason;
  throw Unplannable(reason);
}

}  // namespace ftorch::graph
