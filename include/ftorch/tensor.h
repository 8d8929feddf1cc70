/* Making, reading and storing tensors. */
#pragma once

#include "core.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_tensor_s* ftorch_tensor;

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

FTORCH_END_DECLARATIONS
