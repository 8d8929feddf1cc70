// Steps many parameters on a device with few kernels, since each launch costs more than a small
// parameter's arithmetic.
#pragma once

#include <functional>

#include "optim/state.hpp"
#include "tensor/cell.hpp"

namespace ftorch::optim {

class DeviceStep {
 public:
  // False if the parameter must be stepped by itself. Its state is prepared.
  bool add(const Algorithm& algorithm, Cell& parameter, const State& state);
  // Does everything that can fail, and changes nothing.
  void prepare();
  void commit();

  // Parameters that take the same step. Each has the strides of its gradient and its state.
  struct Batch {
    const Algorithm* algorithm;
    Counters counters;
    std::vector<at::Tensor> values{}, gradients{};
    std::array<std::vector<at::Tensor>, kMostStates> states{};
  };

 private:
  std::vector<Batch> batches_;
  std::vector<std::function<void()>> writes_;
  std::vector<std::pair<Cell*, at::Tensor>> copies_;  // of parameters that lie in other memory
};

}  // namespace ftorch::optim
