/* Support for Fortran's variables (see pages/architecture.md). */
#pragma once

#include "core.h"

FTORCH_BEGIN_DECLARATIONS

/* `target = source` for any type of handle: a tensor is stored, other objects are shared. The
 * target gets a new handle. With `keep_former` its old one goes on naming the old value for the
 * rest of the statement. `source_expires` says that the source is an operator's result. */
ftorch_status ftorch_fortran_assign(void** target, void* source, bool source_expires,
                                    bool keep_former);
/* Holds a handle whose variable the compiler is overwriting with a copy of `replacement`, until
 * the defined assignment that follows reclaims it. Reclaiming gives NULL if none is held. */
void ftorch_fortran_displace(void* handle, const void* variable, void* replacement);
void* ftorch_fortran_reclaim(const void* variable, void* replacement);
/* Releases the handles that this thread has displaced and not reclaimed. */
void ftorch_fortran_release_displaced(void);
/* Schedules the release of a temporary that the compiler may never finalize. */
void ftorch_fortran_abandon(void* handle);
/* A copy of `values` that lasts as long as the process. Equal lists share one copy. */
ftorch_status ftorch_fortran_intern(const int64_t values[], int32_t count, const int64_t** copy);

FTORCH_END_DECLARATIONS
