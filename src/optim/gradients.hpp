// Checking and clipping gradients.
#pragma once

#include "optim/optimizer.hpp"

namespace ftorch::optim {

bool is_finite(const at::Tensor& gradient);
// PyTorch code can give two parameters the same gradient.
bool has_shared_gradients(const Optimizer& optimizer);

constexpr double kEuclidean = 2;

// As in torch.nn.utils, but what is not finite is left for the step to find.
// Clipping first combines the gradients of a distributed optimizer.
// Returns the norm of all the gradients together, before clipping.
double clip_grad_norm(const Optimizer& optimizer, double max_norm, double norm_type = kEuclidean);
void clip_grad_value(const Optimizer& optimizer, double clip_value);
void scale_gradients(const Optimizer& optimizer, double factor);

}  // namespace ftorch::optim
