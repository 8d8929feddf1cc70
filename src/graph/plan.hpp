// A trace, ready to run: dead calls dropped, kernels chosen and buffers placed.
#pragma once

#include <c10/core/Allocator.h>

#include <memory>

#include "graph/kernels.hpp"

namespace ftorch::graph {

struct Plan {
  struct Step {
    Call call;
    Kernel kernel;           // if empty, the call goes to ATen, which allocates its results
    std::vector<int> freed;  // ATen's results that nothing reads after this step
  };
  struct Placement {
    int buffer;
    size_t offset;
  };
  struct Arena {
    size_t bytes = 0;
    std::vector<Placement> placements;
  };
  struct Stage {
    std::vector<int> inputs;
    std::vector<Step> steps;
    std::vector<View> outputs;
    std::vector<int> allocated;  // outputs that kernels write, which each need a storage
    Arena scratch;               // lasts for the stage
    Arena saved;                 // lasts for later stages
  };

  explicit Plan(Trace trace);

  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
  // For each buffer, the last stage that reads it, or -1.
  std::vector<int> last_stage;
};

}  // namespace ftorch::graph
