/* Choosing a GPU, and sharing its memory and streams with the caller. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

/* 0 if the machine or its libtorch has no such device. */
ftorch_status ftorch_device_count(int32_t device_type, int32_t* count);

/* A GPU if there is one, and otherwise the CPU. The ranks of a node take its GPUs in turn. The
 * default rank is the one that a launcher put in the environment, or else 0. */
ftorch_status ftorch_best_device(const int32_t* optional_local_rank, ftorch_device* device);

/* Queues this thread's further work for a device on the caller's cudaStream_t. 0 is the default. */
ftorch_status ftorch_set_stream(int64_t stream, const ftorch_device* device);

/* Waits for the work that this thread has queued for a device. */
ftorch_status ftorch_synchronize(const ftorch_device* device);

/* As ftorch_tensor_from_array, for an array in the memory of `device`. With no index, it is the
 * device that holds the array. */
ftorch_status ftorch_tensor_from_device_memory(ftorch_tensor* tensor, const ftorch_array* array,
                                               const ftorch_dims* permute_dims,
                                               const ftorch_device* device,
                                               ftorch_flag requires_grad);

/* The same for contiguous memory in column-major order. */
ftorch_status ftorch_tensor_from_device_blob(ftorch_tensor* tensor, void* data,
                                             const int64_t shape[], int32_t shape_count,
                                             int32_t dtype, const ftorch_dims* permute_dims,
                                             const ftorch_device* device,
                                             ftorch_flag requires_grad);

FTORCH_END_DECLARATIONS
