// Which calls a CUDA graph can hold.
#pragma once

#include "graph/trace.hpp"

namespace ftorch::graph {

// Whether the call only launches kernels, all on this device.
bool is_capturable(const Call& call, c10::Device device);

}  // namespace ftorch::graph
