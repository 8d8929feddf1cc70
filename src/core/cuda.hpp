// The parts of libtorch's CUDA library that have no device-independent form. They are found by name
// at run time, since their headers need a CUDA toolkit.
#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

#include <memory>

namespace ftorch::cuda {

// `handle` is a cudaStream_t.
c10::Stream stream_from_handle(int64_t handle, c10::Device device);

// A CUDA graph. It owns the memory that its work allocated.
class Graph {
 public:
  static bool is_available();

  // Captures the kernels that `work` launches, and runs none of them.
  Graph(c10::Device device, c10::function_ref<void()> work);

  // On the thread's current stream.
  void launch() const;

 private:
  std::shared_ptr<void> graph_;
};

}  // namespace ftorch::cuda
