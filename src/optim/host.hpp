// For loops over tensors in host memory.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>

#include "core/devices.hpp"

namespace ftorch::optim {

// Real32 or real64 elements that lie in host memory as they read.
inline bool is_plain(const at::Tensor& tensor) {
  return runs_host_loops(tensor.device()) && tensor.layout() == at::kStrided && !tensor.is_neg() &&
         !tensor._is_zerotensor() &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble);
}

// Calls run(begin, end) to cover [0, count). A short loop doesn't pay for asking about threads.
template <class Run>
void in_parallel(int64_t count, const Run& run) {
  constexpr int64_t kGrain = 1 << 15;  // elements worth waking a thread for
  count <= kGrain ? run(0, count) : at::parallel_for(0, count, kGrain, run);
}

}  // namespace ftorch::optim
