// ABI: recorded steps.
#include "core/guard.hpp"
#include "ftorch/graph.h"
#include "step/graph.hpp"

using namespace ftorch;
using step::Graph;

namespace {

ftorch_status close_pass(const char* function, ftorch_graph graph, bool body_finished) {
  Object* object = handles::find(graph);
  if (object && object->type() == &Graph::kType) static_cast<Graph*>(object)->stop_recording();
  return guard(function, [&] {
    FTORCH_REQUIRE(graph != nullptr, "the graph has no open pass; call begin first");
    lookup<Graph>(graph, "graph").end(body_finished);
  });
}

}  // namespace

ftorch_status ftorch_graph_begin(ftorch_graph* graph, bool* replayed) {
  return guard(__func__, [&] {
    bool& answer = required(replayed, "replayed");
    if (required(graph, "graph") == nullptr) give_handle(graph, std::make_shared<Graph>());
    answer = lookup<Graph>(*graph, "graph").begin();
  });
}

ftorch_status ftorch_graph_end(ftorch_graph graph) {
  return close_pass(__func__, graph, true);
}

ftorch_status ftorch_graph_cancel(ftorch_graph graph) {
  return close_pass(__func__, graph, false);
}

ftorch_status ftorch_graph_path(ftorch_graph graph, const char** path) {
  return replayable_guard(__func__, [&] {
    required(path, "path") =
        graph ? lend_text(lookup<Graph>(graph, "graph").path()) : Graph::kNotRunYet;
  });
}
