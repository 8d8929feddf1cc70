// What RuleOptimizer needs from an algorithm that updates each parameter by itself.
#pragma once

#include <array>
#include <span>

#include "core/strided.hpp"
#include "optim/hyperparameters.hpp"

namespace ftorch::optim {

constexpr size_t kMostStates = 3;
constexpr size_t kMostScalars = 2;

// Names as in torch.optim, and null for a slot that is not in use.
using StateNames = std::array<const char*, kMostStates>;
using ScalarNames = std::array<const char*, kMostScalars>;
using StateTensors = std::array<at::Tensor, kMostStates>;

// The part of a parameter's state that all its elements share.
struct Counters {
  int64_t step = 0;  // steps taken
  std::array<double, kMostScalars> scalars{};
  bool operator==(const Counters&) const = default;
};

// One real32 or real64 parameter's share of the fused pass.
struct HostUpdate {
  HostUpdate(c10::IntArrayRef shape, const std::array<c10::IntArrayRef, 3>& strides)
      : loop(shape, strides) {}

  StridedLoop<3> loop;  // state, parameter, gradient
  std::array<void*, kMostStates> states{};
  void* parameter = nullptr;
  const void* gradient = nullptr;
  bool is_double = false;
  Counters counters;
};

// Half precision cannot hold a squared gradient or eps.
inline at::ScalarType working_kind(const at::Tensor& variable) {
  return variable.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

struct Algorithm : Hyperparameters {
  double weight_decay = 0;
  double skip_nonfinite = 0;
  double fused = 0;

  Options options() override {
    return Hyperparameters::options() + Options{{"skip_nonfinite", skip_nonfinite, kFlag}};
  }

  virtual StateNames state_names(const at::Tensor& variable) const = 0;
  // Also those that other options would use. State outlasts a change of options.
  virtual StateNames possible_names(const at::Tensor& variable) const {
    return state_names(variable);
  }
  // The first value of a slot. `zeros` has the variable's shape and the working kind.
  virtual at::Tensor new_state(size_t, at::Tensor zeros) const { return zeros; }
  virtual ScalarNames scalar_names() const { return {}; }
  virtual Counters first_counters() const { return {}; }
  virtual Counters next_counters(const Counters& before) const { return {before.step + 1}; }

  // Replaces `value` and the state's tensors, on any device. `counters` are those before the step.
  virtual void update_tensors(at::Tensor& value, const at::Tensor& gradient, StateTensors& state,
                              const Counters& counters) const = 0;
  // The same for elements [begin, end) of the parameters, taken end to end, with no allocation.
  // Only an algorithm that has the option `fused` is asked.
  virtual void update_on_host(std::span<const HostUpdate>, int64_t, int64_t) const {}
};

}  // namespace ftorch::optim
