/* Derivatives as values, and the user's own differentiable operations. */
#pragma once

#include "model.h"
#include "tensor.h"

FTORCH_BEGIN_DECLARATIONS

FTORCH_END_DECLARATIONS
