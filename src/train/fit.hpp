// The training loop.
#pragma once

#include "train/batch_runner.hpp"
#include "train/report.hpp"

namespace ftorch::train {

// Empty paths are absent.
struct Files {
  std::string checkpoint, log;
};

// If it fails, the model, the optimizer and the random state are as they were before.
History fit(const Problem& problem, const Dataset& training, const Dataset* validation,
            const Files& files);

}  // namespace ftorch::train
