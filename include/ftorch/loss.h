/* Losses. */
#pragma once

#include "operations.h"

FTORCH_BEGIN_DECLARATIONS

enum {
  FTORCH_REDUCE_NONE = 0,
  FTORCH_REDUCE_MEAN = 1,
  FTORCH_REDUCE_SUM = 2,
  FTORCH_REDUCE_BATCHMEAN = 3, /* the sum over the number of samples */
};

/* Table of losses, with the arguments that only that loss has, written as in the table of
 * operations. Each formula is in src/loss/loss.cpp. */
/* clang-format off */
enum {
  FTORCH_LOSS_MSE = 0, /* mse: Squared error between tensors of one shape. */
  FTORCH_LOSS_CROSS_ENTROPY = 1, /* cross_entropy: Logits against probabilities or class indices. */
  FTORCH_LOSS_L1 = 2, /* l1: Absolute error. */
  FTORCH_LOSS_SMOOTH_L1 = 3, /* smooth_l1: (real beta?) Absolute error, quadratic below beta. */
  FTORCH_LOSS_HUBER = 4, /* huber: (real delta?) Half the squared error, linear above delta. */
  FTORCH_LOSS_BCE_WITH_LOGITS = 5, /* bce_with_logits: (any pos_weight?) Binary cross entropy of
      logits against probabilities. */
  FTORCH_LOSS_NLL = 6, /* nll: Log-probabilities against class indices. */
  FTORCH_LOSS_KL_DIV = 7, /* kl_div: (flag log_target?) The Kullback-Leibler divergence of log-
      probabilities from probabilities. */
  FTORCH_LOSS_GAUSSIAN_NLL = 8, /* gaussian_nll: (any variance, flag full?, real eps?) The negative
      log-likelihood of the target under a normal distribution. */
};
/* Table of penalties. */
enum {
  FTORCH_PENALTY_L1 = 1, /* l1_penalty: The sum of the absolute values of all elements. */
  FTORCH_PENALTY_L2 = 2, /* l2_penalty: The sum of the squares of all elements. */
};
/* clang-format on */

/* `operands` are the input, the target, the reduction, the weights and the row's arguments. Absent
 * ones at the end may be left out. */
ftorch_status ftorch_loss_apply(ftorch_tensor* target, int32_t loss,
                                const ftorch_operand operands[], int32_t count);
/* The same with no weights and no further arguments. */
ftorch_status ftorch_loss_compute(ftorch_tensor* target, int32_t loss, ftorch_tensor input,
                                  ftorch_tensor expected, const int32_t* optional_reduction);

ftorch_status ftorch_loss_penalty(ftorch_tensor* target, int32_t penalty,
                                  const ftorch_tensor parameters[], int32_t count);

FTORCH_END_DECLARATIONS
