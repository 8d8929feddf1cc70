// Checkpoints of a run on several ranks: rank 0's archive, and those items of the others that
// differ from it. These calls are collective if the optimizer is distributed, and may have none.
#pragma once

#include "checkpoint/checkpoint.hpp"

namespace ftorch {

// `make` gives this rank's archive. Rank 0 writes the file.
void save_checkpoint(const optim::Optimizer* optimizer, const std::string& path,
                     c10::function_ref<Archive()> make);
// The same bytes on all ranks.
std::string save_checkpoint(const optim::Optimizer* optimizer, c10::function_ref<Archive()> make);

// Of the run that saved it.
size_t rank_count(const Archive& archive);

// Rank 0 calls `read`. Each rank gives its own view of the result to `prepare`, and the changes are
// made only if all succeed. An item under `own_prefix` that differed between the ranks needs the
// same number of ranks.
void load_checkpoint(optim::Optimizer* optimizer, c10::function_ref<Archive()> read,
                     c10::function_ref<Changes(const Archive&)> prepare,
                     const char* own_prefix = nullptr);

}  // namespace ftorch
