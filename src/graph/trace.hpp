// A recording of ATen calls, in terms of memory: each storage is a buffer, and each tensor a view
// of one. So view operations leave no call behind.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <vector>

#include "graph/view.hpp"
#include "tensor/opaque.hpp"

namespace ftorch::graph {

struct Buffer {
  enum class Origin { kInput, kConstant, kComputed };
  Origin origin;
  size_t bytes;
  int pass;  // the one that it first belongs to
  c10::Storage constant;
};

struct Argument {
  enum class Form { kLiteral, kTensor, kList, kOptionalList };
  Form form = Form::kLiteral;
  std::vector<View> views;
  c10::IValue literal;  // the same at every run; numbers in a tensor's clothes are too
};

struct Call {
  std::optional<c10::OperatorHandle> op;
  std::shared_ptr<const OpaqueFunction> opaque;  // if there is no op; takes one list
  std::vector<Argument> arguments;
  std::vector<View> results;
  std::vector<int> written;  // the buffers that it creates or changes
  bool has_effects = false;  // it must run even if nothing reads them

  // "add" for both aten::add.Tensor and aten::add_.Scalar.
  std::string_view name() const;

  // Whether the library's own kernels could take it.
  bool is_on_host() const;

  template <class Visit>
  void for_each_view(Visit visit) const {
    for (const Argument& argument : arguments) {
      for (const View& view : argument.views) visit(view);
    }
    for (const View& view : results) visit(view);
  }

  template <class Visit>
  void for_each_buffer(Visit visit) const {
    for (const Argument& argument : arguments) {
      for (const View& view : argument.views) {
        if (view.buffer != kNoBuffer) visit(view.buffer);
      }
    }
    for (const int buffer : written) visit(buffer);
  }
};

// The tensors of a call's result, which is one or a list of them.
inline c10::ArrayRef<c10::IValue> items_of(const c10::IValue& result) {
  return result.isList() ? result.toListRef() : c10::ArrayRef(&result, 1);
}

// A stretch of calls that runs as a whole, such as a forward pass.
struct Pass {
  std::vector<Call> calls;
  std::vector<View> outputs;
};

// A later pass may read the buffers of an earlier one.
struct Trace {
  std::vector<Buffer> buffers;
  std::vector<Pass> passes;

  // Adds copies until each output of the pass is dense, in a buffer of its own that it computed.
  void separate_outputs(int pass);
  // Drops the calls and buffers that nothing depends on, and numbers the rest in order of use.
  // Returns each former buffer's new number, or kNoBuffer.
  std::vector<int> prune();
};

// The first difference between two pruned traces, in words, or nothing.
std::string difference(const Trace& before, const Trace& after);

}  // namespace ftorch::graph
