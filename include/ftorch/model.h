/* Models. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_model_s* ftorch_model;

/* Loads a file from torch.export, TorchScript or a built network. The default mode is evaluation,
 * unless the file's graph has training built in. */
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

/* The two above, for any method of a TorchScript model. */
ftorch_status ftorch_model_forward_method(ftorch_model model, const char* method,
                                          const ftorch_tensor inputs[], int32_t input_count,
                                          ftorch_tensor targets[], int32_t target_count,
                                          ftorch_flag requires_grad);
ftorch_status ftorch_model_call_method(ftorch_model model, const char* method,
                                       const ftorch_tensor inputs[], int32_t input_count,
                                       ftorch_flag requires_grad, const ftorch_tensor** results,
                                       int32_t* count);

/* A new handle to a parameter or buffer itself, by its name in a state_dict. */
ftorch_status ftorch_model_get_tensor(ftorch_tensor* tensor, ftorch_model model, const char* name);
/* One a line. */
ftorch_status ftorch_model_buffer_names(ftorch_model model, const char** names);
ftorch_status ftorch_model_summary(ftorch_model model, const char** text);
/* Converts the real tensors to a kind, and moves all to a device. Make optimizers afterwards. */
ftorch_status ftorch_model_to(ftorch_model model, const int32_t* optional_dtype,
                              const ftorch_device* optional_device);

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

FTORCH_END_DECLARATIONS
