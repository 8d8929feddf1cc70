/* Optimizers. */
#pragma once

#include "tree.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_optim_s* ftorch_optim;

/* Table of optimizers. A row's comment gives its name and its options in argument order, as
 * codegen/options.py reads them. Formulas and defaults are in src/optim/. */
enum {
  FTORCH_OPTIM_SGD = 0,        /* SGD: learning_rate momentum weight_decay dampening nesterov?
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADAM = 1,       /* Adam: learning_rate beta_1 beta_2 eps weight_decay amsgrad?
                                  fused? decoupled_weight_decay? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADAMW = 2,      /* AdamW: learning_rate beta_1 beta_2 eps weight_decay amsgrad?
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_RMSPROP = 3,    /* RMSprop: learning_rate alpha eps weight_decay momentum centered?
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADAGRAD = 4,    /* Adagrad: learning_rate lr_decay weight_decay
                                  initial_accumulator_value eps fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADADELTA = 5,   /* Adadelta: learning_rate rho eps weight_decay
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADAMAX = 6,     /* Adamax: learning_rate beta_1 beta_2 eps weight_decay
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_NADAM = 7,      /* NAdam: learning_rate beta_1 beta_2 eps weight_decay momentum_decay
                                  decoupled_weight_decay? fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_RADAM = 8,      /* RAdam: learning_rate beta_1 beta_2 eps weight_decay
                                  decoupled_weight_decay? fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ASGD = 9,       /* ASGD: learning_rate lambd alpha t0 weight_decay
                                  fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_RPROP = 10,     /* Rprop: learning_rate eta_minus eta_plus step_size_min
                                  step_size_max fused? maximize? skip_nonfinite? */
  FTORCH_OPTIM_ADAFACTOR = 11, /* Adafactor: learning_rate beta2_decay eps_1 eps_2 d weight_decay
                                  maximize? skip_nonfinite? */
  FTORCH_OPTIM_MUON = 12,      /* Muon: learning_rate weight_decay momentum nesterov? ns_a ns_b ns_c
                                  eps ns_steps:int adjust_lr_fn:text maximize? skip_nonfinite? */
  FTORCH_OPTIM_LBFGS = 13,     /* LBFGS: learning_rate max_iter:int max_eval:int tolerance_grad
                                  tolerance_change history_size:int line_search_fn:text maximize? */
};

/* A flag's value is 0 or 1. Text goes into the name, as in "mode=max". A list is the same option
 * given several times. Options that are left out take their defaults. */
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
ftorch_status ftorch_optim_create_for_tree(ftorch_optim* optim, int32_t algorithm, ftorch_tree tree,
                                           const ftorch_option options[], int32_t option_count);
/* Options that are left out are those that the optimizer was created with. */
ftorch_status ftorch_optim_add_param_group(ftorch_optim optim, ftorch_tree tree,
                                           const ftorch_option options[], int32_t option_count);
ftorch_status ftorch_optim_group_count(ftorch_optim optim, int32_t* count);

/* Groups are counted from `base`. With no group, these set all and read what all agree on. */
ftorch_status ftorch_optim_set_option(ftorch_optim optim, const ftorch_option* option,
                                      const int32_t* optional_group, int32_t base);
ftorch_status ftorch_optim_get_option(ftorch_optim optim, const char* name,
                                      const int32_t* optional_group, int32_t base, double* value);

ftorch_status ftorch_optim_step(ftorch_optim optim);
/* L-BFGS needs the loss. The others ignore it. */
ftorch_status ftorch_optim_step_with_loss(ftorch_optim optim, double loss);
ftorch_status ftorch_optim_zero_grad(ftorch_optim optim);
ftorch_status ftorch_optim_skipped_steps(ftorch_optim optim, int64_t* count);

/* One item of a parameter's state, named as in torch.optim. */
ftorch_status ftorch_optim_get_state(ftorch_tensor* target, ftorch_optim optim,
                                     ftorch_tensor parameter, const char* name);
ftorch_status ftorch_optim_set_state(ftorch_optim optim, ftorch_tensor parameter, const char* name,
                                     ftorch_tensor value);
/* The items that the parameter has so far, separated by spaces. */
ftorch_status ftorch_optim_state_names(ftorch_optim optim, ftorch_tensor parameter,
                                       const char** names);

/* These leave non-finite gradients for the step to find. */
ftorch_status ftorch_optim_clip_grad_norm(ftorch_optim optim, double max_norm,
                                          const double* optional_norm_type,
                                          double* optional_total_norm);
ftorch_status ftorch_optim_clip_grad_value(ftorch_optim optim, double clip_value);
ftorch_status ftorch_optim_scale_gradients(ftorch_optim optim, double factor);

/* Replaces both bounds, and moves the parameter inside. Each has rank 0 or the parameter's shape.
 */
ftorch_status ftorch_optim_set_bounds(ftorch_optim optim, ftorch_tensor parameter,
                                      const ftorch_array* optional_lower,
                                      const ftorch_array* optional_upper);

/* Where L-BFGS stands. */
typedef struct {
  bool finished;
  bool converged;
  const char* finish_reason; /* empty until it has finished */
  int64_t iterations;
  int64_t evaluations;
  double best_loss; /* NaN before the first step */
} ftorch_optim_progress;

ftorch_status ftorch_optim_get_progress(ftorch_optim optim, ftorch_optim_progress* progress);
/* Starts L-BFGS again from the present parameters, with the curvature that it has learnt. */
ftorch_status ftorch_optim_restart(ftorch_optim optim);

FTORCH_END_DECLARATIONS
