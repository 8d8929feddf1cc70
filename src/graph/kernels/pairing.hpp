// Joins two arithmetic instructions into one, where the second alone reads the first one's result.
#pragma once

#include <c10/util/FunctionRef.h>

#include <vector>

#include "graph/kernels/loops.hpp"

namespace ftorch::graph {

// Each register must still stand for one value. `claim` takes a buffer out of the plan if no other
// kernel needs it. The results keep their bits.
void pair_up(std::vector<Instruction>& instructions, c10::function_ref<bool(int)> claim);

}  // namespace ftorch::graph
