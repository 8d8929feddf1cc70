// ABI: recorded steps.
#include "core/error.hpp"
#include "core/guard.hpp"
#include "ftorch/graph.h"

using namespace ftorch;

ftorch_status ftorch_graph_begin(ftorch_graph*, bool* replayed) {
  return guard(__func__, [&] { required(replayed, "replayed") = false; });
}
ftorch_status ftorch_graph_end(ftorch_graph) {
  return FTORCH_OK;
}
ftorch_status ftorch_graph_cancel(ftorch_graph) {
  return FTORCH_OK;
}
ftorch_status ftorch_graph_path(ftorch_graph, const char** path) {
  return guard(__func__, [&] { required(path, "path") = "eager (recording is not built yet)"; });
}
