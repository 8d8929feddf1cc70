/* Recorded steps: a stretch of calls, replayed as one plan. */
#pragma once

#include "core.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_graph_s* ftorch_graph;

/* Opens a pass. If `graph` points to NULL, it receives a new graph. Unless `replayed` is then set,
 * the caller runs the body. A replay that fails has done what the body did before that call. */
ftorch_status ftorch_graph_begin(ftorch_graph* graph, bool* replayed);
/* Closes the pass. Fails if a check shows that the body is no longer the one being replayed. */
ftorch_status ftorch_graph_end(ftorch_graph graph);
/* Closes a pass whose body did not finish, and learns nothing from it. */
ftorch_status ftorch_graph_cancel(ftorch_graph graph);
/* "replay", "replay (no CUDA graph: reason)" or "eager (reason)". `graph` may be NULL. */
ftorch_status ftorch_graph_path(ftorch_graph graph, const char** path);

FTORCH_END_DECLARATIONS
