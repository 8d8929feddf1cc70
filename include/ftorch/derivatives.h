/* Derivatives as values, and the user's own differentiable operations. */
#pragma once

#include "model.h"
#include "operations.h"

FTORCH_BEGIN_DECLARATIONS

/* Table of derivatives, written as the table of operations is. They leave stored gradients alone.
 * Where `input` is a list there is a result for each tensor, except from jvp. The formulas are in
 * src/derivatives/derivatives.cpp. */
/* clang-format off */
enum {
  FTORCH_DERIVATIVE_GRAD = 0, /* grad: (output, any input, any grad_output?, flag create_graph?,
      flag retain_graph?, flag allow_unused?) The gradient of sum(grad_output*output). */
  FTORCH_DERIVATIVE_VJP = 1, /* vjp: (output, any input, any vector, flag create_graph?) A vector
      shaped like the output, times the Jacobian. */
  FTORCH_DERIVATIVE_JVP = 2, /* jvp: (output, any input, any vector, flag create_graph?) The
      Jacobian times a vector shaped like the input. */
  FTORCH_DERIVATIVE_HVP = 3, /* hvp: (output, any input, any vector, flag create_graph?) The Hessian
      of sum(output) times a vector shaped like the input. */
  FTORCH_DERIVATIVE_JACOBIAN = 4, /* jacobian: (output, input, int sample_dim?, flag create_graph?)
      The output's dimensions by the input's, for each sample if sample_dim is given. */
};
/* clang-format on */

ftorch_status ftorch_tensor_derive(ftorch_tensor targets[], int32_t target_count,
                                   int32_t derivative, const ftorch_operand operands[],
                                   int32_t count, int32_t base);

/* Contiguous, in Fortran's element order. */
typedef struct {
  double* values;
  double* gradient; /* NULL in a forward routine */
  int32_t rank;
  int64_t shape[15];
} ftorch_buffer;

/* What a user's routine is given. Each use has its own fields.
 * - A forward routine sets the values of `outputs`.
 * - An adjoint sets the gradients of `inputs`, which start at 0.
 * - A rollout's step owns the handles in `state`, and replaces each with one that it gives up.
 * - A function to be checked gives up a handle in `result`. */
typedef struct {
  ftorch_buffer* inputs;
  int32_t input_count;
  ftorch_buffer* outputs;
  int32_t output_count;
  int64_t step; /* from 0 */
  ftorch_tensor* state;
  int32_t state_count;
  ftorch_tensor result;
  char error[1024]; /* left empty, unless the routine fails */
} ftorch_call;

typedef void (*ftorch_run_function)(void* context, ftorch_call* call);
typedef void (*ftorch_release_function)(void* context);

/* A function that is given one calls `release`, unless NULL, when it has no more use for `context`.
 * That may be after it has returned, and holds if it fails. */
typedef struct {
  ftorch_run_function run;
  ftorch_release_function release;
  void* context;
} ftorch_routine;

typedef struct ftorch_operation_s* ftorch_operation;

ftorch_status ftorch_operation_create(ftorch_operation* operation, const ftorch_routine* forward,
                                      const ftorch_routine* adjoint);
/* An output has the shape of its target if that was constructed, or else of the first input. Lists
 * among the `inputs` count as their tensors, and absent ones as nothing. */
ftorch_status ftorch_operation_forward(ftorch_operation operation, const ftorch_operand inputs[],
                                       int32_t input_count, ftorch_tensor targets[],
                                       int32_t target_count);

/* Each compares gradients with finite differences, and fails if the relative `error` is above the
 * tolerance. `error` is set even then. Of `outputs`, which may be none, only the shapes are used.
 */
ftorch_status ftorch_operation_check(ftorch_operation operation, const ftorch_operand inputs[],
                                     int32_t input_count, const ftorch_tensor outputs[],
                                     int32_t output_count, const double* optional_tolerance,
                                     double* error);
ftorch_status ftorch_check_gradient(const ftorch_routine* function,
                                    const ftorch_tensor parameters[], int32_t count,
                                    const double* optional_tolerance, double* error);

/* Advances `state` by `steps` steps. Only the state between segments is kept, and backward runs
 * each segment again. By default a segment has sqrt(steps) steps. */
ftorch_status ftorch_rollout(ftorch_tensor state[], int32_t count, const ftorch_routine* step,
                             int32_t steps, const int32_t* optional_segment_length);

/* A model of one input and one output, on plain arrays. With `reverse_dims`, the model sees each
 * array's dimensions in reverse. The adjoint runs the model again, sets `input_gradient`, and adds
 * to the gradients of the parameters. */
ftorch_status ftorch_model_forward_array(ftorch_model model, const ftorch_operand* input,
                                         const ftorch_operand* output, ftorch_flag reverse_dims);
ftorch_status ftorch_model_adjoint_array(ftorch_model model, const ftorch_operand* input,
                                         const ftorch_operand* output_gradient,
                                         const ftorch_operand* input_gradient,
                                         ftorch_flag reverse_dims);

FTORCH_END_DECLARATIONS
