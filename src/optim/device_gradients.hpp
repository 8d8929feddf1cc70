// Looks at all of an optimizer's gradients with one wait for their device.
#pragma once

#include "optim/optimizer.hpp"

namespace ftorch::optim {

// The Euclidean norm, which is finite only if every element is. NaN also if the gradients are not
// all dense, real32 or real64, and on one CUDA device.
double norm_on_device(const Optimizer& optimizer);

}  // namespace ftorch::optim
