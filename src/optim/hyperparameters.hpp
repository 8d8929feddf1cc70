// The options of one group of parameters. Each algorithm adds its own.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "optim/options.hpp"

namespace ftorch::optim {

struct Hyperparameters {
  double learning_rate = 1e-3;
  double maximize = 0;
  // The rate that the first schedule found.
  double initial_learning_rate = kUnset;

  virtual ~Hyperparameters() = default;
  virtual std::unique_ptr<Hyperparameters> clone() const = 0;

  virtual Options options() {
    return {{"learning_rate", learning_rate, kNonNegative}, {"maximize", maximize, kFlag}};
  }
  // Fails for options that contradict each other.
  virtual void check() const {}
  // Fails for a trainable parameter that the algorithm cannot step.
  virtual void check_parameter(const at::Tensor&) const {}
  // What a schedule cycles against the rate, if there is such an option.
  virtual double* cycled_momentum() { return nullptr; }
};

}  // namespace ftorch::optim
