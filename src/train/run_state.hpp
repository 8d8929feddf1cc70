// How far a fit has come, and its checkpoint.
#pragma once

#include <ATen/core/Generator.h>

#include <map>

#include "checkpoint/checkpoint.hpp"
#include "train/report.hpp"

namespace ftorch::train {

// What identifies a fit, by name. NaN stands for an option that was not given.
using Identity = std::map<std::string, double>;

struct RunState {
  void save(const Checkpoint& parts, const Identity& identity, const std::string& path) const;
  // Fails, and changes nothing, unless the file is of a fit with this identity.
  void load(const Checkpoint& parts, Identity identity, size_t ranks, const std::string& path);

  History history;
  at::Generator shuffler;
  std::vector<at::Tensor> best_state;  // the model's tensors, in the order of its state_dict
};

}  // namespace ftorch::train
