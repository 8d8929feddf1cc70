// What the core tells a torch_graph about tensors, beyond the ATen calls that it sees by itself.
#pragma once

#include <span>

#include "core/replay.hpp"
#include "tensor/opaque.hpp"

namespace ftorch {

class Cell;

class Recording : public CallRecorder {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Fetch = std::function<at::Tensor()>;
  using Receive = std::function<void(std::span<at::Tensor>)>;

  static Recording* current() { return static_cast<Recording*>(CallRecorder::current); }

  // `plainly` does the work as if nothing were being recorded.
  virtual at::Tensor read(const Cell& cell, c10::function_ref<at::Tensor()> plainly) = 0;
  virtual void store(Cell& cell, const at::Tensor& prepared, c10::function_ref<void()> plainly) = 0;
  virtual void add_constructed(Cell& cell) = 0;
  virtual Tensors call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                              at::TensorList arguments) = 0;

  // Brings in a tensor that only actions change, such as a gradient. `source` tells it from others.
  virtual at::Tensor fetch(const void* source, Fetch get) = 0;
  // Passes results out, to an action that may keep them. `receivers` tell it from others.
  virtual void hand_over(Tensors results, std::vector<const void*> receivers, Receive receive) = 0;
  // Tensors that last and are in no cell, such as a model's buffers.
  virtual void add_constants(at::TensorList constants) = 0;
  // A replay needs this to be true, at a time when every object that the body names exists.
  virtual void require(std::function<bool()> condition) = 0;

 protected:
  ~Recording() = default;
};

}  // namespace ftorch
