// The memory in which a plan runs. Plans are immutable, so any number of frames can share one.
#pragma once

#include <ATen/core/Generator.h>

#include <span>

#include "graph/plan.hpp"

namespace ftorch::graph {

// Uninitialized, and laid out in its storage as the view is in its buffer.
at::Tensor new_tensor(const Plan& plan, const View& view);

class Frame {
 public:
  explicit Frame(const Plan& plan);

  // Gives the start of an input's storage, which must last for as long as stages read it.
  void bind(int buffer, const void* address) {
    addresses_[buffer] = static_cast<std::byte*>(const_cast<void*>(address));
  }
  const void* address(int buffer) const { return addresses_[buffer]; }
  // Finds the constants again, for a frame that is kept between runs.
  void bind_constants();

  // Runs a stage. An output that is defined on entry, with the planned layout, may be reused.
  // Running on a copy of the frame leaves the original fit to run the same stage again.
  // `draws` receives the generator's state before each random call. With `wanted`, the
  // other outputs are left undefined, and work that only they need is skipped.
  void run(size_t stage, std::span<at::Tensor> outputs, std::vector<at::Generator>* draws = nullptr,
           const std::vector<bool>* wanted = nullptr);
  // Lets go of what the stages kept for each other outside the arena.
  void finish();

 private:
  std::shared_ptr<std::byte[]> allocate(const Plan::Arena& arena);
  void run_call(const Call& call, std::vector<at::Generator>* draws);
  c10::IValue value_of(const Argument& argument) const;
  void adopt(const Call& call, const View& view, const at::Tensor& result);
  at::Tensor borrow(const View& view) const;

  const Plan* plan_;
  c10::SmallVector<std::byte*, 32> addresses_;
  std::vector<c10::Storage> storages_;  // of ATen's results, if there are any
  c10::SmallVector<c10::Storage, 2> kept_outputs_;
  std::shared_ptr<std::byte[]> lasting_;
};

}  // namespace ftorch::graph
