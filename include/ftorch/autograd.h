/* Backward, and the gradients that it leaves. */
#pragma once

#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

/* Backward from a tensor of one element, or from any tensor given the gradient that reaches it. */
ftorch_status ftorch_tensor_backward(ftorch_tensor tensor, ftorch_flag retain_graph);
ftorch_status ftorch_tensor_backward_with(ftorch_tensor tensor, ftorch_tensor external_gradient,
                                          ftorch_flag retain_graph);
ftorch_status ftorch_tensor_get_gradient(ftorch_tensor* target, ftorch_tensor tensor);
ftorch_status ftorch_tensor_zero_grad(ftorch_tensor tensor);
/* Each replaces the gradient of a trainable leaf with a copy of the given one. */
ftorch_status ftorch_tensor_set_gradient(ftorch_tensor tensor, ftorch_tensor gradient);
ftorch_status ftorch_tensor_set_gradient_from_array(ftorch_tensor tensor,
                                                    const ftorch_array* gradient);
/* Freezes a leaf, which drops its gradient, or makes it trainable. */
ftorch_status ftorch_tensor_set_requires_grad(ftorch_tensor tensor, ftorch_flag requires_grad);

FTORCH_END_DECLARATIONS
