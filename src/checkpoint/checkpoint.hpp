// The state of a training run, to and from an archive. pages/checkpoints.md lists the names. A
// caller may add items of its own to the archive, under other names.
#pragma once

#include <optional>

#include "archive/archive.hpp"
#include "ema/ema.hpp"
#include "samples/sample_buffer.hpp"
#include "scheduler/scheduler.hpp"
#include "tree/tree.hpp"

namespace ftorch {

// Parameters and buffers, named as in a state_dict.
NamedCells state_cells(const Model& model);

// Each part is optional.
struct Checkpoint {
  std::optional<NamedCells> model;
  std::optional<NamedCells> tree;
  optim::Optimizer* optimizer = nullptr;
  scheduler::Scheduler* scheduler = nullptr;
  Ema* ema = nullptr;
  SampleBuffer* buffer = nullptr;

  // With the random state. The archive shares the parts' memory, so write it before they change.
  Archive save() const;
  // Checks everything, and changes nothing until the result is committed.
  Changes prepare_load(const Archive& archive, bool restore_random) const;
};

}  // namespace ftorch
