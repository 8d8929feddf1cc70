/* Operations on tensors. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

enum {
  FTORCH_OPERAND_ABSENT = 0,
  FTORCH_OPERAND_TENSOR = 1,      /* in `tensor` */
  FTORCH_OPERAND_NUMBER = 2,      /* in `scalar` */
  FTORCH_OPERAND_FLAG = 3,        /* in `scalar`, as 0 or 1 */
  FTORCH_OPERAND_ARRAY = 4,       /* in `array`, as are the next three */
  FTORCH_OPERAND_LOGICALS = 5,    /* integers that stand for Fortran's logicals */
  FTORCH_OPERAND_TEXT = 6,        /* contiguous int8 characters */
  FTORCH_OPERAND_TENSORS = 7,     /* int64 handles */
  FTORCH_OPERAND_UNSUPPORTED = 8, /* something else, which is an error */
};

/* An argument of any type. Only the field that `form` names is read. */
typedef struct {
  int32_t form;
  ftorch_tensor tensor;
  ftorch_scalar scalar;
  ftorch_array array;
} ftorch_operand;

/* Table of operations. A row's comment gives an operator, or a function's name, arguments and
 * meaning. `?` marks an optional argument, and codegen/header.py lists their sorts. Each formula is
 * in src/operations/. */
/* clang-format off */
/* On one tensor, by default (x). */
enum {
  FTORCH_UNARY_NEG = 0, /* - */
  FTORCH_UNARY_SUM = 1, /* sum: (array, any dim?, any mask?, flag keepdim?) The sum. */
  FTORCH_UNARY_MEAN = 2, /* mean: (array, any dim?, any mask?, flag keepdim?) The mean. */
  FTORCH_UNARY_DETACH = 3, /* detach: The value without its autograd history. */
  FTORCH_UNARY_INVERT = 4, /* .not. */
  FTORCH_UNARY_ABS = 5, /* abs: (a) The absolute value. */
  FTORCH_UNARY_SQRT = 6, /* sqrt: The square root. */
  FTORCH_UNARY_EXP = 7, /* exp: The exponential. */
  FTORCH_UNARY_LOG = 8, /* log: The natural logarithm. */
  FTORCH_UNARY_LOG10 = 9, /* log10: The logarithm to base 10. */
  FTORCH_UNARY_SIN = 10, /* sin: The sine. */
  FTORCH_UNARY_COS = 11, /* cos: The cosine. */
  FTORCH_UNARY_TAN = 12, /* tan: The tangent. */
  FTORCH_UNARY_ASIN = 13, /* asin: The inverse sine. */
  FTORCH_UNARY_ACOS = 14, /* acos: The inverse cosine. */
  FTORCH_UNARY_ATAN = 15, /* atan: The inverse tangent. */
  FTORCH_UNARY_SINH = 16, /* sinh: The hyperbolic sine. */
  FTORCH_UNARY_COSH = 17, /* cosh: The hyperbolic cosine. */
  FTORCH_UNARY_TANH = 18, /* tanh: The hyperbolic tangent. */
  FTORCH_UNARY_ASINH = 19, /* asinh: The inverse hyperbolic sine. */
  FTORCH_UNARY_ACOSH = 20, /* acosh: The inverse hyperbolic cosine. */
  FTORCH_UNARY_ATANH = 21, /* atanh: The inverse hyperbolic tangent. */
  FTORCH_UNARY_ERF = 22, /* erf: The error function. */
  FTORCH_UNARY_ERFC = 23, /* erfc: 1 - erf(x). */
  FTORCH_UNARY_SIGMOID = 24, /* sigmoid: 1/(1 + exp(-x)). */
  FTORCH_UNARY_SOFTPLUS = 25, /* softplus: (x, real beta?) log(1 + exp(beta x))/beta. */
  FTORCH_UNARY_RELU = 26, /* relu: max(x, 0). */
  FTORCH_UNARY_LEAKY_RELU = 27, /* leaky_relu: (x, real negative_slope?) x, scaled where
      negative. */
  FTORCH_UNARY_ELU = 28, /* elu: (x, real alpha?) x, or alpha (exp(x) - 1) where negative. */
  FTORCH_UNARY_SELU = 29, /* selu: The self-normalizing form of elu. */
  FTORCH_UNARY_GELU = 30, /* gelu: (x, flag approximate?) x times the normal distribution
      function. */
  FTORCH_UNARY_SILU = 31, /* silu: x sigmoid(x). */
  FTORCH_UNARY_CLAMP = 32, /* clamp: (x, any min?, any max?) x, kept between the limits. */
  FTORCH_UNARY_DROPOUT = 33, /* dropout: (x, real p?, flag training?) Zeros a random share p, and
      scales the rest. */
  FTORCH_UNARY_PRODUCT = 34, /* product: (array, any dim?, any mask?, flag keepdim?) The product. */
  FTORCH_UNARY_MAXVAL = 35, /* maxval: (array, any dim?, any mask?, flag keepdim?) The largest
      element. */
  FTORCH_UNARY_MINVAL = 36, /* minval: (array, any dim?, any mask?, flag keepdim?) The smallest
      element. */
  FTORCH_UNARY_NORM2 = 37, /* norm2: (x, any dim?, flag keepdim?) The Euclidean norm. */
  FTORCH_UNARY_VAR = 38, /* var: (array, any dim?, real correction?, flag keepdim?) The variance. */
  FTORCH_UNARY_CUMSUM = 39, /* cumsum: (array, int dim?) Running sums. */
  FTORCH_UNARY_SOFTMAX = 40, /* softmax: (x, int dim?) exp(x), scaled to sum to 1. */
  FTORCH_UNARY_LOG_SOFTMAX = 41, /* log_softmax: (x, int dim?) log(softmax(x)). */
  FTORCH_UNARY_TRANSPOSE = 42, /* transpose: (matrix, int dim1?, int dim2?) Swaps two dimensions. */
  FTORCH_UNARY_PERMUTE = 43, /* permute: (array, ints dims) Puts the dimensions in this order. */
  FTORCH_UNARY_RESHAPE = 44, /* reshape: (source, ints shape, any pad?, ints order?) A new shape,
      filled in Fortran's element order. */
  FTORCH_UNARY_SPREAD = 45, /* spread: (source, int dim, int ncopies) Copies along a new
      dimension. */
  FTORCH_UNARY_CSHIFT = 46, /* cshift: (array, any shift, int dim?) A circular shift towards the
      start. */
  FTORCH_UNARY_ELEMENT = 47, /* element: (array, ints subscripts) One element. */
  FTORCH_UNARY_SECTION = 48, /* section: (array, int dim, int first?, int last?, int stride?)
      Fortran's first:last:stride, which includes last. */
  FTORCH_UNARY_TAKE = 49, /* take: (array, int dim, any index) One subscript, or a vector of
      them. */
  FTORCH_UNARY_GATHER = 50, /* gather: (array, int dim, any index) For each element of index, the
      element that it names along dim. */
};
/* On several operands, by default (either left, either right). */
enum {
  FTORCH_BINARY_ADD = 100, /* + */
  FTORCH_BINARY_SUB = 101, /* - */
  FTORCH_BINARY_MUL = 102, /* * */
  FTORCH_BINARY_TRUEDIV = 103, /* / */
  FTORCH_BINARY_POW = 104, /* ** */
  FTORCH_BINARY_LT = 105, /* < */
  FTORCH_BINARY_LE = 106, /* <= */
  FTORCH_BINARY_GT = 107, /* > */
  FTORCH_BINARY_GE = 108, /* >= */
  FTORCH_BINARY_EQ = 109, /* == */
  FTORCH_BINARY_NE = 110, /* /= */
  FTORCH_BINARY_AND = 111, /* .and.: (mask left, mask right) */
  FTORCH_BINARY_OR = 112, /* .or.: (mask left, mask right) */
  FTORCH_BINARY_ATAN2 = 113, /* atan2: (either y, either x) The angle of the point (x, y). */
  FTORCH_BINARY_SIGN = 114, /* sign: (either a, either b) abs(a) with the sign of b. */
  FTORCH_BINARY_MIN = 115, /* min: (either a1, either a2, any a3?, any a4?) The smallest. */
  FTORCH_BINARY_MAX = 116, /* max: (either a1, either a2, any a3?, any a4?) The largest. */
  FTORCH_BINARY_MERGE = 117, /* merge: (either tsource, either fsource, mask mask) tsource where
      mask is true, and fsource elsewhere. */
  FTORCH_BINARY_DOT_PRODUCT = 118, /* dot_product: (either vector_a, either vector_b) The inner
      product. */
  FTORCH_BINARY_MATMUL = 119, /* matmul: (either matrix_a, either matrix_b) The matrix product.
      Further leading dimensions are batches. */
  FTORCH_BINARY_SOLVE = 120, /* solve: (any a, any b) The x for which matmul(a, x) is b. */
};
/* Those that make a tensor from other things. */
enum {
  FTORCH_MAKE_CONVERT = 200, /* convert: (any source, kind dtype?) A copy as a tensor of this
      kind. */
  FTORCH_MAKE_CONCATENATE = 201, /* concatenate: (list tensors, int dim?) Joins along a
      dimension. */
  FTORCH_MAKE_STACK = 202, /* stack: (list tensors, int dim?) Joins along a new dimension. */
  FTORCH_MAKE_RANDOM_UNIFORM = 203, /* random_uniform: (any shape, kind dtype?, int seed?) Random
      numbers from [0, 1). A tensor as shape gives its shape, kind and device. */
  FTORCH_MAKE_RANDOM_NORMAL = 204, /* random_normal: (any shape, kind dtype?, int seed?) The same
      from the standard normal distribution. */
};
/* clang-format on */

/* `operands` are the row's arguments, of which absent ones at the end may be left out. Dimensions
 * and subscripts count from `base`. */
ftorch_status ftorch_tensor_apply(ftorch_tensor* target, int32_t operation,
                                  const ftorch_operand operands[], int32_t count, int32_t base);
/* The same for one or two tensors and nothing else. */
ftorch_status ftorch_tensor_unary(ftorch_tensor* target, int32_t operation, ftorch_tensor operand);
ftorch_status ftorch_tensor_binary(ftorch_tensor* target, int32_t operation, ftorch_tensor left,
                                   ftorch_tensor right);
/* The number of elements, or the extent of `dim` if that is not absent. */
ftorch_status ftorch_tensor_size(ftorch_tensor tensor, const ftorch_operand* dim, int32_t base,
                                 int64_t* size);

/* Calls an ATen operator, named as "cumprod" or "sum.dim_IntList", with its arguments in its own
 * order and conventions. Stores its first `target_count` results. */
ftorch_status ftorch_tensor_aten(ftorch_tensor targets[], int32_t target_count, const char* name,
                                 const ftorch_operand operands[], int32_t count);

/* Whether this thread's operations record autograd history. */
ftorch_status ftorch_set_grad_enabled(bool enabled, bool* was_enabled);

FTORCH_END_DECLARATIONS
