// The formulas behind the header's tables of losses and penalties.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "ftorch/loss.h"

namespace ftorch {

constexpr int64_t kIgnoredClass = -100;  // as in PyTorch

// Each loss reads only its own. Undefined tensors are absent.
struct LossOptions {
  int32_t reduction = FTORCH_REDUCE_MEAN;
  // For the leading dimensions of the unreduced loss, the first of which counts the samples.
  at::Tensor weights;
  double beta = 1;
  double delta = 1;
  at::Tensor pos_weight;
  bool log_target = false;
  at::Tensor variance;
  bool full = false;
  double eps = 1e-6;
};

// `loss` is a row of the table, such as FTORCH_LOSS_MSE. Checks all of its arguments.
at::Tensor compute_loss(int32_t loss, at::Tensor input, at::Tensor target,
                        const LossOptions& options);

// `penalty` is FTORCH_PENALTY_L1 or FTORCH_PENALTY_L2.
at::Tensor compute_penalty(int32_t penalty, at::TensorList parameters);

}  // namespace ftorch
