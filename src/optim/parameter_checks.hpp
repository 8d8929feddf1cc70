// Mistakes in an optimizer's list of parameters.
#pragma once

#include <span>

#include "tensor/cell.hpp"

namespace ftorch::optim {

// Fails unless these are distinct, writable leaves, and at least one of them is trainable.
void check_parameters(std::span<Cell* const> parameters);

}  // namespace ftorch::optim
