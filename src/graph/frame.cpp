#include "graph/frame.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/CPUAllocator.h>

namespace ftorch::graph {
namespace {

c10::Storage new_storage(size_t bytes) {
  return c10::Storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes),
                      c10::GetCPUAllocator(), /*resizable=*/true);
}

at::Tensor tensor_over(c10::Storage storage, const View& view, int64_t byte_offset) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKey::CPU,
                                                         c10::scalarTypeToTypeMeta(view.kind));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      at::IntArrayRef(view.shape), at::IntArrayRef(view.strides),
      byte_offset / static_cast<int64_t>(at::elementSize(view.kind)));
  return tensor;
}

std::byte* address_of(const c10::Storage& storage) {
  return static_cast<std::byte*>(const_cast<void*>(storage.data()));
}

}  // namespace

Frame::Frame(const Plan& plan)
    : plan_(&plan), addresses_(plan.buffers.size()), storages_(plan.buffers.size()) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    if (plan.buffers[i].constant) addresses_[i] = address_of(plan.buffers[i].constant);
  }
}

void Frame::bind(size_t stage, at::TensorList inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    addresses_[plan_->stages[stage].inputs[i]] =
        static_cast<std::byte*>(const_cast<void*>(inputs[i].const_data_ptr()));
  }
}

std::vector<at::Tensor> Frame::run(size_t index) {
  const Plan::Stage& stage = plan_->stages[index];
  const auto scratch = allocate(stage.scratch);
  saved_.push_back(allocate(stage.saved));
  for (const int buffer : stage.allocated) {
    storages_[buffer] = new_storage(plan_->buffers[buffer].bytes);
    addresses_[buffer] = address_of(storages_[buffer]);
  }
  for (const Plan::Step& step : stage.steps) {
    step.kernel ? step.kernel(addresses_.data()) : run_in_aten(step.call);
    for (const int buffer : step.freed) storages_[buffer] = {};
  }
  std::vector<at::Tensor> outputs(stage.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const View& view = stage.outputs[i];
    if (view.buffer == kNoBuffer) continue;
    outputs[i] = tensor_over(std::move(storages_[view.buffer]), view, view.byte_offset);
    if (plan_->last_stage[view.buffer] > static_cast<int>(index)) {
      storages_[view.buffer] = outputs[i].storage();
    }
  }
  return outputs;
}

std::shared_ptr<std::byte[]> Frame::allocate(const Plan::Arena& arena) {
  if (arena.bytes == 0) return {};
  constexpr size_t kAlignment = 64;
  size_t room = arena.bytes + kAlignment;
  std::shared_ptr<std::byte[]> memory(new std::byte[room]);
  void* start = memory.get();
  std::align(kAlignment, arena.bytes, start, room);
  for (const auto& [buffer, offset] : arena.placements) {
    addresses_[buffer] = static_cast<std::byte*>(start) + offset;
  }
  return memory;
}

void Frame::run_in_aten(const Call& call) {
  torch::jit::Stack stack;
  stack.reserve(call.arguments.size());
  for (const auto& [views, is_list, literal] : call.arguments) {
    if (is_list) {
      c10::List<at::Tensor> list;
      for (const View& view : views) list.push_back(borrow(view));
      stack.emplace_back(std::move(list));
    } else {
      stack.push_back(views.empty() || literal.isTensor() ? literal : borrow(views[0]));
    }
  }
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  call.op.callBoxed(stack);
  if (call.op.schema().is_mutable()) return;
  const View* view = call.results.data();
  for (const c10::IValue& result : stack) {
    if (result.isTensorList()) {
      for (const at::Tensor& tensor : result.toTensorVector()) adopt(*view++, tensor);
    } else {
      adopt(*view++, result.toTensor());
    }
  }
}

void Frame::adopt(const View& view, const at::Tensor& result) {
  if (view.buffer == kNoBuffer) return;
  c10::Storage storage = result.storage();
  // ATen may pick another layout than it did then, as convolutions do with the thread count.
  if (result.strides() != at::IntArrayRef(view.strides) ||
      result.storage_offset() * result.element_size() != view.byte_offset) {
    storage = new_storage(plan_->buffers[view.buffer].bytes);
    tensor_over(storage, view, view.byte_offset).copy_(result);
  }
  addresses_[view.buffer] = address_of(storage);
  storages_[view.buffer] = std::move(storage);
}

at::Tensor Frame::borrow(const View& view) const {
  if (view.buffer == kNoBuffer) return {};
  const size_t bytes =
      at::detail::computeStorageNbytes(view.shape, view.strides, at::elementSize(view.kind));
  at::DataPtr memory(addresses_[view.buffer] + view.byte_offset, at::kCPU);
  return tensor_over({c10::Storage::use_byte_size_t(), bytes, std::move(memory)}, view, 0);
}

}  // namespace ftorch::graph
