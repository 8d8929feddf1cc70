/* Buffers of samples, for training online. */
#pragma once

#include "operations.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_sample_buffer_s* ftorch_sample_buffer;

/* `policy` is "reservoir" (the default) or "ring". */
ftorch_status ftorch_sample_buffer_create(ftorch_sample_buffer* buffer, int64_t capacity,
                                          const char* optional_policy,
                                          const int32_t* optional_seed);
/* In these two, `operands` are the inputs and any targets. With `samples_last`, the dimensions of
 * plain arrays are reversed. */
ftorch_status ftorch_sample_buffer_push(ftorch_sample_buffer buffer,
                                        const ftorch_operand operands[], int32_t count,
                                        bool samples_last);
/* Fills plain arrays or constructed tensors with as many distinct samples as they hold. */
ftorch_status ftorch_sample_buffer_draw(ftorch_sample_buffer buffer,
                                        const ftorch_operand operands[], int32_t count,
                                        bool samples_last, ftorch_flag normalize);
/* The samples that it holds, and all that it has been given. */
ftorch_status ftorch_sample_buffer_size(ftorch_sample_buffer buffer, int64_t* count);
ftorch_status ftorch_sample_buffer_seen(ftorch_sample_buffer buffer, int64_t* count);
/* Of each feature of all the samples given: "input_mean", "input_std", "target_mean" or
 * "target_std". */
ftorch_status ftorch_sample_buffer_statistic(ftorch_tensor* target, ftorch_sample_buffer buffer,
                                             const char* name);

FTORCH_END_DECLARATIONS
