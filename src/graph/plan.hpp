// A trace, ready to run: kernels chosen, loops fused and buffers placed.
#pragma once

#include <memory>

#include "graph/kernels/kernel.hpp"

namespace ftorch::graph {

struct Plan {
  struct Step {
    Kernel kernel;
    std::unique_ptr<const Call> call;  // with no kernel; it allocates its own results
    std::vector<int> freed;            // such results that nothing reads after this step
    std::vector<int> used{}, written{};
    bool has_effects = false;
  };
  struct Placement {
    int buffer;
    size_t offset;
  };
  struct Arena {
    size_t bytes = 0;
    std::vector<Placement> placements;
  };
  struct Output {
    View view;
    bool needs_storage = false;  // a kernel writes it
  };
  struct Stage {
    std::vector<Step> steps;
    std::vector<Output> outputs;
    Arena scratch;  // lasts for the stage
  };

  enum class Stages {
    kSeparate,  // a later one may run much later, several times, or never
    kTogether,  // they run in turn, and all memory is in the lasting arena
  };
  // The trace is pruned, and its outputs are separate.
  Plan(const Trace& trace, Stages how);

  // For each step of a stage, whether these outputs depend on it.
  std::vector<bool> steps_for(size_t stage, const std::vector<bool>& wanted) const;

  std::vector<Buffer> buffers;
  std::vector<int> constants;
  std::vector<Stage> stages;
  Arena lasting;  // lasts as long as the frame
  // For each buffer, the last stage that uses it.
  std::vector<int> last_stage;
  bool has_aten_calls = false;
};

}  // namespace ftorch::graph
