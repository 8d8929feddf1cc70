/* Schedules of the learning rate. */
#pragma once

#include "optim.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_scheduler_s* ftorch_scheduler;

/* Table of schedules, in the form of the table of optimizers. Options before a semicolon are
 * required. Formulas and defaults are in src/scheduler/. */
enum {
  FTORCH_SCHEDULER_STEP_LR = 0,     /* StepLR: step_size:int; gamma */
  FTORCH_SCHEDULER_MULTI_STEP = 1,  /* MultiStepLR: milestones:ints; gamma */
  FTORCH_SCHEDULER_CONSTANT = 2,    /* ConstantLR: factor total_iters:int */
  FTORCH_SCHEDULER_LINEAR = 3,      /* LinearLR: start_factor end_factor total_iters:int */
  FTORCH_SCHEDULER_EXPONENTIAL = 4, /* ExponentialLR: gamma; */
  FTORCH_SCHEDULER_POLYNOMIAL = 5,  /* PolynomialLR: total_iters:int power */
  FTORCH_SCHEDULER_COSINE = 6,      /* CosineAnnealingLR: T_max:int; eta_min */
  FTORCH_SCHEDULER_RESTARTS = 7,    /* CosineAnnealingWarmRestarts: T_0:int; T_mult:int eta_min */
  FTORCH_SCHEDULER_CYCLIC = 8,      /* CyclicLR: base_lr:groups max_lr:groups; step_size_up:int
                                       step_size_down:int mode:text gamma cycle_momentum?
                                       base_momentum max_momentum */
  FTORCH_SCHEDULER_ONE_CYCLE = 9,   /* OneCycleLR: max_lr:groups; total_steps:int epochs:int
                                       steps_per_epoch:int pct_start anneal_strategy:text
                                       cycle_momentum? base_momentum max_momentum div_factor
                                       final_div_factor three_phase? */
  FTORCH_SCHEDULER_PLATEAU = 10,    /* ReduceLROnPlateau: mode:text factor patience:int threshold
                                       threshold_mode:text cooldown:int min_lr eps */
};

/* Gives the factor on the initial rate after `step` steps. Returns 0 on success. */
typedef int32_t (*ftorch_rate_function)(void* context, int64_t step, double* factor);

/* Each of the three sets the optimizer's rates to the schedule's first. */
ftorch_status ftorch_scheduler_create(ftorch_scheduler* scheduler, int32_t schedule,
                                      ftorch_optim optim, const ftorch_option options[],
                                      int32_t option_count);
ftorch_status ftorch_scheduler_create_lambda(ftorch_scheduler* scheduler, ftorch_optim optim,
                                             ftorch_rate_function lr_lambda, void* context);
ftorch_status ftorch_scheduler_create_sequential(ftorch_scheduler* scheduler, ftorch_optim optim,
                                                 const ftorch_scheduler schedulers[],
                                                 int32_t scheduler_count,
                                                 const int32_t milestones[],
                                                 int32_t milestone_count);

/* ReduceLROnPlateau needs the metric. The others ignore it. */
ftorch_status ftorch_scheduler_step(ftorch_scheduler scheduler, const double* optional_metric);
/* The number of steps taken. */
ftorch_status ftorch_scheduler_last_epoch(ftorch_scheduler scheduler, int64_t* count);

FTORCH_END_DECLARATIONS
