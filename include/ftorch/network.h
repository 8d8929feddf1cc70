/* Networks that are built in the caller's program. */
#pragma once

#include "optim.h"

FTORCH_BEGIN_DECLARATIONS

/* Table of layers, in the form of the table of schedules. Formulas are in src/network/layers.cpp.
 */
/* clang-format off */
enum {
  FTORCH_LAYER_LINEAR = 0, /* linear: in_features:int out_features:int; bias? */
  FTORCH_LAYER_CONV = 1, /* conv: in_channels:int out_channels:int kernel_size:ints; stride:ints
      padding:ints dilation:ints groups:int bias? padding_mode:text */
  FTORCH_LAYER_BATCH_NORM = 2, /* batch_norm: num_features:int; eps momentum */
  FTORCH_LAYER_LAYER_NORM = 3, /* layer_norm: normalized_shape:ints; eps */
  FTORCH_LAYER_DROPOUT = 4, /* dropout: p */
  FTORCH_LAYER_FLATTEN = 5, /* flatten */
  FTORCH_LAYER_STANDARDIZE = 6, /* standardize: mean:reals std:reals; */
  FTORCH_LAYER_UNSTANDARDIZE = 7, /* unstandardize: mean:reals std:reals; */
  FTORCH_LAYER_RELU = 8, /* relu */
  FTORCH_LAYER_GELU = 9, /* gelu */
  FTORCH_LAYER_SILU = 10, /* silu */
  FTORCH_LAYER_ELU = 11, /* elu: alpha */
  FTORCH_LAYER_SELU = 12, /* selu */
  FTORCH_LAYER_LEAKY_RELU = 13, /* leaky_relu: negative_slope */
  FTORCH_LAYER_TANH = 14, /* tanh */
};
/* clang-format on */

/* A model with no layers yet, in real32 by default, and in evaluation mode. */
ftorch_status ftorch_model_sequential(ftorch_model* model, const int32_t* optional_dtype,
                                      const ftorch_device* device);
ftorch_status ftorch_model_add_layer(ftorch_model model, int32_t layer,
                                     const ftorch_option options[], int32_t option_count);
/* Linear layers of these widths, with the activation ("relu" by default) and any dropout between.
 */
ftorch_status ftorch_model_perceptron(ftorch_model* model, const int32_t widths[], int32_t count,
                                      const char* optional_activation,
                                      const double* optional_dropout,
                                      const double* optional_input_dropout,
                                      const int32_t* optional_dtype, const ftorch_device* device);
/* A JSON list of each layer's name and options. */
ftorch_status ftorch_model_layers(ftorch_model model, const char** json);

FTORCH_END_DECLARATIONS
