/* The C ABI of ftorch-optim: the one declaration of every handle, enum and function, by topic.
 *
 * cffi and the Fortran generator read each topic's declarations, so these keep to a small subset of
 * C: no macros, one declarator a line, and `name[]` for array arguments.
 *
 * - A function that can fail returns a status and, on failure, has changed nothing.
 * - The caller frees every handle it receives with ftorch_release, in any order.
 * - An `optional_` pointer may be NULL, and a `flag` may be FTORCH_ABSENT: both select the default.
 * - A `target` is stored into. If it points to NULL, it receives a new tensor.
 * - Returned text belongs to the library and lasts until the thread's next call.
 */
#pragma once

#include "ftorch/autograd.h"
#include "ftorch/checkpoint.h"
#include "ftorch/core.h"
#include "ftorch/derivatives.h"
#include "ftorch/devices.h"
#include "ftorch/distributed.h"
#include "ftorch/ema.h"
#include "ftorch/fortran.h"
#include "ftorch/graph.h"
#include "ftorch/loss.h"
#include "ftorch/model.h"
#include "ftorch/network.h"
#include "ftorch/operations.h"
#include "ftorch/optim.h"
#include "ftorch/samples.h"
#include "ftorch/scheduler.h"
#include "ftorch/tensor.h"
#include "ftorch/train.h"
#include "ftorch/tree.h"
