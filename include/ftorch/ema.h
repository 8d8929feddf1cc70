/* Exponential moving averages of weights. */
#pragma once

#include "tree.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_ema_s* ftorch_ema;

ftorch_status ftorch_ema_create(ftorch_ema* ema, ftorch_tree tree, const double* optional_decay);
/* The first update copies the weights. */
ftorch_status ftorch_ema_update(ftorch_ema ema);
/* Puts the averages into the weights. The next swap puts the weights back. */
ftorch_status ftorch_ema_swap(ftorch_ema ema);
ftorch_status ftorch_ema_get(ftorch_tensor* target, ftorch_ema ema, ftorch_tensor parameter);

FTORCH_END_DECLARATIONS
