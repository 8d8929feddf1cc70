// What the optimizer needs from an algorithm.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "core/strided.hpp"
#include "ftorch/optim.h"

namespace ftorch::optim {

constexpr size_t kMostStates = 3;

struct State {
  int64_t step = 0;
  // Dense, all with the same strides, in the order of Algorithm::state_names().
  std::array<at::Tensor, kMostStates> tensors;
};

// One real32 or real64 parameter's share of the fused pass.
struct HostUpdate {
  StridedLoop<3> loop;  // state, parameter, gradient
  std::array<void*, kMostStates> states;
  void* parameter;
  const void* gradient;
  bool is_double;
  int64_t step;
};

class Algorithm {
 public:
  virtual ~Algorithm() = default;

  // Fails for an unknown name or a value out of range.
  virtual void set_option(std::string_view name, double value) = 0;
  // Fails for options that contradict each other.
  virtual void check_options() const = 0;
  virtual std::span<const char* const> state_names() const = 0;

  // Updates elements [begin, end) of the parameters, taken end to end, and allocates nothing.
  virtual void update_on_host(std::span<const HostUpdate> updates, int64_t begin,
                              int64_t end) const = 0;
  // The same rule in tensor operations, for any device. Replaces `value` and the state's tensors.
  virtual void update_tensors(at::Tensor& value, const at::Tensor& gradient,
                              State& state) const = 0;
};

// `code` is a row of the header's table of optimizers.
std::unique_ptr<Algorithm> make_algorithm(int32_t code);

}  // namespace ftorch::optim
