/* The C ABI of ftorch-optim: the one declaration of every handle, enum and function.
 *
 * cffi and the Fortran generator read the part between the two "declarations" markers, so it keeps
 * to a small subset of C: no macros, one declarator a line, and `name[]` for array arguments.
 *
 * - A function that can fail returns a status and, on failure, has changed nothing.
 * - The caller frees every handle it receives with ftorch_release, in any order.
 * - An `optional_` pointer may be NULL, and a `flag` may be FTORCH_ABSENT: both select the default.
 * - A `target` is stored into. If it points to NULL, it receives a new tensor.
 * - Returned text belongs to the library and lasts until the thread's next call.
 */
#ifndef FTORCH_H
#define FTORCH_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* begin declarations */

/* ---- Handles and errors ---- */

typedef struct ftorch_tensor_s* ftorch_tensor;
typedef struct ftorch_model_s* ftorch_model;
typedef struct ftorch_optim_s* ftorch_optim;

typedef enum {
  FTORCH_OK = 0,
  FTORCH_BAD_ARGUMENT = 1,
  FTORCH_BAD_HANDLE = 2,
  FTORCH_FILE_ERROR = 3,
  FTORCH_OUT_OF_MEMORY = 4,
  FTORCH_TORCH_ERROR = 5,
} ftorch_status;

enum {
  FTORCH_ABSENT = -1,
  FTORCH_MAX_RANK = 15,
};

/* FTORCH_ABSENT, 0 or 1. */
typedef int32_t ftorch_flag;

/* The thread's last failure as "function: cause", and the cause alone. */
const char* ftorch_error_message(void);
const char* ftorch_error_cause(void);

/* Frees a handle of any type. NULL and stale handles are ignored. */
void ftorch_release(void* handle);
int64_t ftorch_live_handles(void);

/* ---- Runtime ---- */

ftorch_status ftorch_manual_seed(int64_t seed);
ftorch_status ftorch_set_num_threads(int32_t count);
ftorch_status ftorch_get_num_threads(int32_t* count);

/* ---- Tensors ---- */

enum {
  FTORCH_UINT8 = 0,
  FTORCH_INT8 = 1,
  FTORCH_INT16 = 2,
  FTORCH_INT32 = 3,
  FTORCH_INT64 = 4,
  FTORCH_FLOAT16 = 5,
  FTORCH_FLOAT32 = 6,
  FTORCH_FLOAT64 = 7,
  FTORCH_BOOL = 11,
};

enum {
  FTORCH_CPU = 0,
  FTORCH_CUDA = 1,
  FTORCH_XPU = 12,
  FTORCH_MPS = 13,
};

enum {
  FTORCH_EMPTY = 0,
  FTORCH_ZEROS = 1,
  FTORCH_ONES = 2,
};

/* The caller's host memory. Strides are in bytes and may be negative. */
typedef struct {
  void* data;
  int32_t dtype;
  int32_t rank;
  int64_t shape[15];
  int64_t byte_strides[15];
  bool read_only;
} ftorch_array;

/* Dimension numbers, counted from `base`: 0 in C and Python, 1 in Fortran. */
typedef struct {
  int32_t dims[15];
  int32_t count; /* FTORCH_ABSENT: none are given */
  int32_t base;
} ftorch_dims;

typedef struct {
  int32_t device_type;
  int32_t device_index; /* FTORCH_ABSENT: the first device of the type */
} ftorch_device;

typedef struct {
  bool is_integer;
  int64_t integer_value;
  double real_value;
} ftorch_scalar;

typedef struct {
  int32_t rank;
  int32_t dtype;
  ftorch_device device;
  bool requires_grad;
  int64_t shape[15];
  int64_t strides[15]; /* in elements */
} ftorch_tensor_info;

/* A row-major tensor. `content` is FTORCH_EMPTY, FTORCH_ZEROS or FTORCH_ONES. */
ftorch_status ftorch_tensor_create(ftorch_tensor* tensor, int32_t content, int32_t ndims,
                                   const int64_t shape[], int32_t shape_count, int32_t dtype,
                                   const ftorch_device* device, ftorch_flag requires_grad);

/* Binds a tensor to `array`, which must exist whenever the tensor is read or stored into.
 * `layout` lists the dimensions from fastest to slowest in memory, and keeps the shape.
 * `permute_dims` is torch.permute. */
ftorch_status ftorch_tensor_from_array(ftorch_tensor* tensor, const ftorch_array* array,
                                       const ftorch_dims* layout, const ftorch_dims* permute_dims,
                                       const ftorch_device* device, ftorch_flag requires_grad);

/* Binds a tensor to contiguous host memory. */
ftorch_status ftorch_tensor_from_blob(ftorch_tensor* tensor, void* data, int32_t ndims,
                                      const int64_t shape[], int32_t shape_count,
                                      const ftorch_dims* layout, int32_t dtype,
                                      const ftorch_device* device, ftorch_flag requires_grad);

/* `aten` points to an at::Tensor. Both directions share storage and autograd history. */
ftorch_status ftorch_tensor_from_aten(ftorch_tensor* tensor, const void* aten);
ftorch_status ftorch_tensor_to_aten(ftorch_tensor tensor, void* aten);

ftorch_status ftorch_tensor_get_info(ftorch_tensor tensor, ftorch_tensor_info* info);
ftorch_status ftorch_tensor_item(ftorch_tensor tensor, double* value);
ftorch_status ftorch_tensor_to_array(ftorch_tensor tensor, const ftorch_array* array);
ftorch_status ftorch_tensor_to_text(ftorch_tensor tensor, const char** text);

/* Stores the value of `source`. Gradients flow from the target to the source. */
ftorch_status ftorch_tensor_assign(ftorch_tensor* target, ftorch_tensor source);
ftorch_status ftorch_tensor_fill(ftorch_tensor tensor, const ftorch_scalar* value);

/* Table of operations. A row's comment gives its Fortran and Python spelling: an operator, or the
 * name of a procedure and method. Each formula is in src/tensor/operations.cpp. */
enum {
  FTORCH_UNARY_NEG = 0,    /* - */
  FTORCH_UNARY_SUM = 1,    /* sum: The sum of all elements. */
  FTORCH_UNARY_MEAN = 2,   /* mean: The mean of all elements. */
  FTORCH_UNARY_DETACH = 3, /* detach: The value without its autograd history. */
};
enum {
  FTORCH_BINARY_ADD = 0,     /* + */
  FTORCH_BINARY_SUB = 1,     /* - */
  FTORCH_BINARY_MUL = 2,     /* * */
  FTORCH_BINARY_TRUEDIV = 3, /* / */
};
enum {
  FTORCH_SCALAR_POW = 0, /* ** */
};

ftorch_status ftorch_tensor_unary(ftorch_tensor* target, int32_t operation, ftorch_tensor operand);
ftorch_status ftorch_tensor_binary(ftorch_tensor* target, int32_t operation, ftorch_tensor left,
                                   ftorch_tensor right);
ftorch_status ftorch_tensor_with_scalar(ftorch_tensor* target, int32_t operation,
                                        ftorch_tensor left, const ftorch_scalar* right);

/* ---- Autograd ---- */

/* Backward from a tensor of one element, or from any tensor given the gradient that reaches it. */
ftorch_status ftorch_tensor_backward(ftorch_tensor tensor, ftorch_flag retain_graph);
ftorch_status ftorch_tensor_backward_with(ftorch_tensor tensor, ftorch_tensor external_gradient,
                                          ftorch_flag retain_graph);
ftorch_status ftorch_tensor_get_gradient(ftorch_tensor* target, ftorch_tensor tensor);
ftorch_status ftorch_tensor_zero_grad(ftorch_tensor tensor);

/* ---- Losses ---- */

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

/* ---- Models ---- */

/* Loads a TorchScript file, in evaluation mode by default. */
ftorch_status ftorch_model_load(ftorch_model* model, const char* path, const ftorch_device* device,
                                ftorch_flag is_training);
/* Replaces the file at `path` in one step, once the new content is on disk. */
ftorch_status ftorch_model_save(ftorch_model model, const char* path);

/* Stores each result of the model into one of the `targets`. */
ftorch_status ftorch_model_forward(ftorch_model model, const ftorch_tensor inputs[],
                                   int32_t input_count, ftorch_tensor targets[],
                                   int32_t target_count, ftorch_flag requires_grad);
/* As above, for any number of results, which become new tensors. `results` points to `count`
 * handles until the thread's next call. */
ftorch_status ftorch_model_call(ftorch_model model, const ftorch_tensor inputs[],
                                int32_t input_count, ftorch_flag requires_grad,
                                const ftorch_tensor** results, int32_t* count);

ftorch_status ftorch_model_parameter_count(ftorch_model model, int32_t* count);
/* New handles to the weights themselves, in PyTorch's order. */
ftorch_status ftorch_model_parameters(ftorch_model model, ftorch_tensor parameters[],
                                      int32_t count);
/* `index` is counted from `base`. */
ftorch_status ftorch_model_parameter_name(ftorch_model model, int32_t index, int32_t base,
                                          const char** name);
ftorch_status ftorch_model_parameters_to_text(ftorch_model model, const char** text);
ftorch_status ftorch_model_set_training(ftorch_model model, ftorch_flag is_training);
ftorch_status ftorch_model_is_training(ftorch_model model, bool* is_training);
/* How the last forward ran: "plan", or "eager (reason)". */
ftorch_status ftorch_model_path(ftorch_model model, const char** path);
/* Whether models may run as plans, which they do by default. */
ftorch_status ftorch_set_plans_enabled(ftorch_flag enabled);

/* ---- Optimizers ---- */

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

/* ---- Support for Fortran's variables (see pages/architecture.md) ---- */

/* `target = source` for any type of handle: a tensor is stored, other objects are shared. The
 * target gets a new handle. With `keep_former` its old one goes on naming the old value for the
 * rest of the statement. `source_expires` says that the source is an operator's result. */
ftorch_status ftorch_fortran_assign(void** target, void* source, bool source_expires,
                                    bool keep_former);
/* Holds a handle whose variable the compiler is overwriting with a copy of `replacement`, until
 * the defined assignment that follows reclaims it. Reclaiming gives NULL if none is held. */
void ftorch_fortran_displace(void* handle, const void* variable, void* replacement);
void* ftorch_fortran_reclaim(const void* variable, void* replacement);
/* Schedules the release of a temporary that the compiler may never finalize. */
void ftorch_fortran_abandon(void* handle);
/* A copy of `values` that lasts as long as the process. Equal lists share one copy. */
ftorch_status ftorch_fortran_intern(const int64_t values[], int32_t count, const int64_t** copy);

/* end declarations */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
