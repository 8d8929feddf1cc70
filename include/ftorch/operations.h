/* Operations on tensors. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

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

FTORCH_END_DECLARATIONS
