/* Optimizers. */
#pragma once

#include "model.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_optim_s* ftorch_optim;

/* Table of optimizers. A row's comment gives its name and its options in argument order, with `?`
 * after a flag. Each also takes `fused?`. Formulas and defaults are in src/optim/rules/. */
enum {
  FTORCH_OPTIM_SGD = 0,   /* SGD: learning_rate momentum weight_decay dampening nesterov? */
  FTORCH_OPTIM_ADAM = 1,  /* Adam: learning_rate beta_1 beta_2 eps weight_decay amsgrad? */
  FTORCH_OPTIM_ADAMW = 2, /* AdamW: learning_rate beta_1 beta_2 eps weight_decay amsgrad? */
};

/* A flag's value is 0 or 1. Options that are left out take PyTorch's defaults. */
typedef struct {
  char name[32];
  double value;
} ftorch_option;

ftorch_status ftorch_optim_create(ftorch_optim* optim, int32_t algorithm,
                                  const ftorch_tensor parameters[], int32_t parameter_count,
                                  const ftorch_option options[], int32_t option_count);
ftorch_status ftorch_optim_create_for_model(ftorch_optim* optim, int32_t algorithm,
                                            ftorch_model model, const ftorch_option options[],
                                            int32_t option_count);
ftorch_status ftorch_optim_step(ftorch_optim optim);
ftorch_status ftorch_optim_zero_grad(ftorch_optim optim);
/* Stores one item of a parameter's state, named as in torch.optim. */
ftorch_status ftorch_optim_get_state(ftorch_tensor* target, ftorch_optim optim,
                                     ftorch_tensor parameter, const char* name);

FTORCH_END_DECLARATIONS
