/* Training and prediction in one call. */
#pragma once

#include "operations.h"
#include "optim.h"

FTORCH_BEGIN_DECLARATIONS

/* The options of fit, in the form of the table of schedules. Defaults are in
 * src/train/settings.hpp.
 */
/* clang-format off */
enum {
  FTORCH_TRAIN_FIT = 0, /* fit: epochs:int; batch_size:int loss:text beta delta shuffle? seed:int
      drop_last? l1_penalty clip_norm clip_value schedule:text patience:int min_delta restore_best?
      checkpoint_every:int resume? time_limit progress:text */
};
/* clang-format on */

/* What a user's objective is given. It owns the handles, and gives up one in `loss`. */
typedef struct {
  const ftorch_tensor* inputs;
  int32_t input_count;
  const ftorch_tensor* outputs;
  int32_t output_count;
  ftorch_tensor targets; /* NULL if there are none */
  ftorch_tensor weights; /* the same */
  bool is_training;
  ftorch_tensor loss;
  char error[1024]; /* left empty, unless the objective fails */
} ftorch_batch;

typedef void (*ftorch_objective_function)(void* context, ftorch_batch* batch);
/* Writes text, which may be empty, to standard output. Returns 0, or else training stops. */
typedef int32_t (*ftorch_print_function)(void* context, const char* text);

/* Either function may be NULL. */
typedef struct {
  ftorch_objective_function objective;
  ftorch_print_function print;
  void* context;
} ftorch_fit_callbacks;

/* Valid until the thread's next fit. */
typedef struct {
  int64_t epochs;
  const double* loss;
  const double* validation_loss; /* NULL with no validation */
  const double* learning_rate;
  int64_t best_epoch; /* from 0 */
  double best_loss;
  const char* stop_reason;
  const char* path; /* how the steps ran, as a graph says it */
} ftorch_fit_history;

/* `operands` are the inputs, targets and weights, the same three for validation, the parameters to
 * penalize, the checkpoint's path and the log's. Absent ones at the end may be left out. With
 * `samples_last`, the dimensions of plain arrays are reversed. */
ftorch_status ftorch_model_fit(ftorch_model model, ftorch_optim optim,
                               const ftorch_operand operands[], int32_t count, bool samples_last,
                               const ftorch_option options[], int32_t option_count,
                               const ftorch_fit_callbacks* callbacks, ftorch_fit_history* history);

/* `operands` are the inputs and the batch size, then a plain array for the result if there are no
 * `targets`. */
ftorch_status ftorch_model_predict(ftorch_model model, const ftorch_operand operands[],
                                   int32_t count, bool samples_last, ftorch_tensor targets[],
                                   int32_t target_count);
/* Gives new handles to the results, however many, as ftorch_model_call does. */
ftorch_status ftorch_model_predict_new(ftorch_model model, const ftorch_operand operands[],
                                       int32_t count, bool samples_last,
                                       const ftorch_tensor** results, int32_t* result_count);

FTORCH_END_DECLARATIONS
