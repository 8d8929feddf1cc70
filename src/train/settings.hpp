// The options of fit, with their defaults.
#pragma once

#include "optim/options.hpp"

namespace ftorch::train {

struct Settings {
  enum Schedule { kNone, kStep, kCosine, kOneCycle, kPlateau };
  enum Progress { kAuto, kBar, kLines, kSilent };
  static constexpr double kUnset = optim::kUnset;

  explicit Settings(std::span<const ftorch_option> given);
  // Those that a resumed fit must share with the one that it continues.
  optim::Options lasting();
  // Those and the others that the ranks of a fit must share.
  optim::Options common();

  double epochs = kUnset, batch_size = 32;
  double loss = kUnset;  // a row of the table of losses: MSE, unless there is an objective
  double beta = kUnset, delta = kUnset;
  double shuffle = 1, seed = kUnset, drop_last = 0;
  double l1_penalty = 0, clip_norm = kUnset, clip_value = kUnset;
  double schedule = kNone;
  double patience = kUnset, min_delta = 0;
  double restore_best = kUnset;  // whether there is a patience
  double checkpoint_every = kUnset, resume = kUnset, time_limit = kUnset;
  double progress = kAuto;
};

inline bool is_set(double option) {
  return !std::isnan(option);
}

inline bool is_choice(double option, int choice) {
  return option == choice;
}

}  // namespace ftorch::train
