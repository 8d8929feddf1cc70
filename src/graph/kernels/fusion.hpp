// Joins neighbouring elementwise calls into one pass over memory, a block of elements at a time.
#pragma once

#include <c10/util/FunctionRef.h>

#include "graph/kernels/kernel.hpp"
#include "graph/kernels/statement.hpp"

namespace ftorch::graph {

class Fusion {
 public:
  // Takes the call if it is elementwise and can share a pass with those before it.
  bool add(const Call& call);
  // `claim(buffer)` is offered each buffer that registers could stand in for. It says whether only
  // these calls use it, in which case it gets no memory.
  Kernel compile(c10::function_ref<bool(int buffer)> claim) const;

 private:
  bool can_join(const Statement& statement) const;

  std::vector<Statement> statements_;
  bool is_closed_ = false;  // its statements cannot share a pass, and run in turn
};

}  // namespace ftorch::graph
