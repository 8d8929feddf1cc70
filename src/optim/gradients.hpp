// Checking and clipping gradients.
#pragma once

#include "optim/optimizer.hpp"

namespace ftorch::optim {

// Elements worth waking a thread for.
constexpr int64_t kGrain = 1 << 15;

// Real32 or real64 elements that lie in host memory as they read.
inline bool is_plain(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_neg() &&
         !tensor._is_zerotensor() &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble);
}

bool is_finite(const at::Tensor& gradient);

constexpr double kEuclidean = 2;

// As in torch.nn.utils, but what is not finite is left for the step to find.
// Returns the norm of all the gradients together, before clipping.
double clip_grad_norm(const Optimizer& optimizer, double max_norm, double norm_type = kEuclidean);
void clip_grad_value(const Optimizer& optimizer, double clip_value);
void scale_gradients(const Optimizer& optimizer, double factor);

}  // namespace ftorch::optim
