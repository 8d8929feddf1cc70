// Looks at all of an optimizer's gradients with one wait for their device. Each function gives
// nothing unless they are dense, real32 or real64, and on one device that runs no host loops.
#pragma once

#include "optim/optimizer.hpp"

namespace ftorch::optim {

std::optional<bool> finite_on_device(const Optimizer& optimizer);
std::optional<double> sum_of_squares_on_device(const Optimizer& optimizer);

}  // namespace ftorch::optim
