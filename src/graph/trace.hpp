// A recording of ATen calls, in terms of memory: each storage is a buffer, and each tensor a view
// of one. So view operations leave no call behind.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include <vector>

#include "core/strided.hpp"

namespace ftorch::graph {

constexpr int kNoBuffer = -1;

struct View {
  int buffer = kNoBuffer;  // none for an undefined tensor
  int64_t byte_offset = 0;
  Extents shape, strides;
  at::ScalarType kind = at::kFloat;
};

struct Buffer {
  enum class Origin { kInput, kConstant, kComputed };
  Origin origin;
  size_t bytes;
  c10::Storage constant;
};

struct Argument {
  std::vector<View> views;  // one for a tensor, any number for a list of them
  bool is_list = false;
  c10::IValue literal;  // anything that is the same at every run, constant tensors included
};

struct Call {
  c10::OperatorHandle op;
  std::vector<Argument> arguments;
  std::vector<View> results;
  std::vector<int> written;  // the buffers that it creates or changes
};

// A stretch of calls that runs as a whole: a forward pass, or its backward pass.
struct Pass {
  std::vector<int> inputs;
  std::vector<Call> calls;
  std::vector<View> outputs;  // each is dense, in a buffer of its own that this pass computed
};

// A later pass may read the buffers of an earlier one.
struct Trace {
  std::vector<Buffer> buffers;
  std::vector<Pass> passes;
};

}  // namespace ftorch::graph
