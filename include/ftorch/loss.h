/* Losses. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

enum {
  FTORCH_REDUCE_NONE = 0,
  FTORCH_REDUCE_MEAN = 1,
  FTORCH_REDUCE_SUM = 2,
};

/* Table of losses. Each formula is in src/loss/loss.cpp. */
enum {
  FTORCH_LOSS_MSE = 0,           /* mse: Squared error between tensors of one shape. */
  FTORCH_LOSS_CROSS_ENTROPY = 1, /* cross_entropy: Logits against probabilities or class indices. */
};

ftorch_status ftorch_loss_compute(ftorch_tensor* target, int32_t loss, ftorch_tensor input,
                                  ftorch_tensor expected, const int32_t* optional_reduction);

FTORCH_END_DECLARATIONS
