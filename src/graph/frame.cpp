#include "graph/frame.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include "core/error.hpp"
#include "graph/interceptor.hpp"
#include "graph/placer.hpp"
#include "tensor/storage.hpp"

namespace ftorch::graph {
namespace {

at::Tensor tensor_over(c10::Storage storage, const View& view, int64_t byte_offset) {
  return ftorch::tensor_over(std::move(storage), view.kind, view.shape, view.strides,
                             byte_offset / view.width());
}

// Draws from a copy of the process's generator while holding its lock, so `before` is exact even if
// other threads draw too.
void draw(const c10::OperatorHandle& op, torch::jit::Stack& stack, int position,
          std::vector<at::Generator>& before) {
  at::Generator shared = at::detail::getDefaultCPUGenerator();
  const std::lock_guard lock(shared.mutex());
  const at::Generator own = before.emplace_back(shared.clone()).clone();
  stack[position] = own;
  op.callBoxed(stack);
  shared.set_state(own.get_state());
}

}  // namespace

at::Tensor new_tensor(const Plan& plan, const View& view) {
  return tensor_over(new_storage(plan.buffers[view.buffer].bytes, view.device), view,
                     view.byte_offset);
}

Frame::Frame(const Plan& plan)
    : plan_(&plan),
      addresses_(plan.buffers.size()),
      storages_(plan.has_aten_calls ? plan.buffers.size() : 0),
      lasting_(allocate(plan.lasting)) {
  bind_constants();
}

void Frame::bind_constants() {
  for (const int buffer : plan_->constants) bind(buffer, plan_->buffers[buffer].constant.data());
}

void Frame::run(size_t index, std::span<at::Tensor> outputs, std::vector<at::Generator>* draws,
                const std::vector<bool>* wanted) {
  const Plan::Stage& stage = plan_->stages[index];
  const auto scratch = allocate(stage.scratch);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [view, needs_storage] = stage.outputs[i];
    if (!needs_storage) continue;
    if (!outputs[i].defined()) outputs[i] = new_tensor(*plan_, view);
    bind(view.buffer, outputs[i].storage().data());
  }
  const std::vector<bool> is_needed =
      wanted ? plan_->steps_for(index, *wanted) : std::vector<bool>();
  for (size_t position = 0; const Plan::Step& step : stage.steps) {
    if (!wanted || is_needed[position++])
      step.kernel ? step.kernel(addresses_.data()) : run_call(*step.call, draws);
    for (const int buffer : step.freed) storages_[buffer] = {};
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [view, needs_storage] = stage.outputs[i];
    if (view.buffer == kNoBuffer) continue;
    if (wanted && !(*wanted)[i]) {
      outputs[i].reset();
      continue;
    }
    if (!needs_storage) {
      outputs[i] = tensor_over(std::move(storages_[view.buffer]), view, view.byte_offset);
    }
    if (plan_->last_stage[view.buffer] > static_cast<int>(index)) {
      kept_outputs_.push_back(outputs[i].storage());
    }
  }
}

void Frame::finish() {
  kept_outputs_.clear();
}

std::shared_ptr<std::byte[]> Frame::allocate(const Plan::Arena& arena) {
  if (arena.bytes == 0) return {};
  size_t room = arena.bytes + Placer::kAlignment;
  std::shared_ptr<std::byte[]> memory(new std::byte[room]);
  void* start = memory.get();
  std::align(Placer::kAlignment, arena.bytes, start, room);
  for (const auto& [buffer, offset] : arena.placements) {
    addresses_[buffer] = static_cast<std::byte*>(start) + offset;
  }
  return memory;
}

void Frame::run_call(const Call& call, std::vector<at::Generator>* draws) {
  torch::jit::Stack stack;
  stack.reserve(call.arguments.size());
  for (const Argument& argument : call.arguments) stack.push_back(value_of(argument));
  if (call.opaque) {
    stack[0] = call_opaque(call.opaque, stack[0].toTensorVector());
  } else {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const auto position = draws && call.has_effects ? generator_position(*call.op) : std::nullopt;
    position ? draw(*call.op, stack, *position, *draws) : call.op->callBoxed(stack);
    if (call.op->schema().is_mutable()) return;
  }
  auto view = call.results.begin();
  for (const c10::IValue& result : stack) {
    for (const c10::IValue& item : items_of(result)) {
      TORCH_INTERNAL_ASSERT(view != call.results.end());
      adopt(call, *view++, item.toTensor());
    }
  }
}

c10::IValue Frame::value_of(const Argument& argument) const {
  const auto list_of = [&]<class Item>(Item) {
    c10::List<Item> list;
    for (const View& view : argument.views) {
      list.push_back(view.buffer == kNoBuffer ? Item() : borrow(view));
    }
    return list;
  };
  switch (argument.form) {
    case Argument::Form::kTensor:
      return borrow(argument.views[0]);
    case Argument::Form::kList:
      return list_of(at::Tensor());
    case Argument::Form::kOptionalList:
      return list_of(std::optional<at::Tensor>());
    default:
      return argument.literal;
  }
}

void Frame::adopt(const Call& call, const View& view, const at::Tensor& result) {
  if (view.buffer == kNoBuffer) return;
  if (result.sizes() != at::IntArrayRef(view.shape) || result.scalar_type() != view.kind) {
    fail(FTORCH_TORCH_ERROR, call.name(), " gave the shape ", result.sizes(), ", and when it was ",
         "recorded ", at::IntArrayRef(view.shape), "; such work must run with plans switched off");
  }
  c10::Storage storage = result.storage();
  // ATen may pick another layout than it did then, as convolutions do with the thread count.
  if (result.strides() != at::IntArrayRef(view.strides) ||
      result.storage_offset() * result.element_size() != view.byte_offset) {
    storage = new_tensor(*plan_, view).copy_(result).storage();
  }
  bind(view.buffer, storage.data());
  storages_[view.buffer] = std::move(storage);
}

at::Tensor Frame::borrow(const View& view) const {
  const size_t bytes =
      at::detail::computeStorageNbytes(view.shape, view.strides, at::elementSize(view.kind));
  // An operand in no buffer only gives its form.
  if (view.buffer == kNoBuffer) return tensor_over(new_storage(bytes, view.device), view, 0);
  return tensor_over(storage_at(addresses_[view.buffer] + view.byte_offset, bytes, view.device),
                     view, 0);
}

}  // namespace ftorch::graph
