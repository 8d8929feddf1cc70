// Direct implementations of common calls, with every decision about layout taken ahead.
#pragma once

#include <functional>

#include "graph/trace.hpp"

namespace ftorch::graph {

// Takes the address of each buffer, and writes to the call's result.
using Kernel = std::function<void(std::byte* const* buffers)>;

// Each is empty if it has nothing for this call. The first tries all the others, and fusion.hpp.
Kernel single_kernel(const Call& call);
Kernel sum_kernel(const Call& call);
Kernel matmul_kernel(const Call& call);

// What the kernels share.

// Elements worth waking a thread for.
constexpr int64_t kGrain = 1 << 15;

template <class Real>
struct Address {
  int buffer;
  int64_t byte_offset;
  explicit Address(const View& view) : buffer(view.buffer), byte_offset(view.byte_offset) {}
  Real* in(std::byte* const* buffers) const {
    return buffer == kNoBuffer ? nullptr : reinterpret_cast<Real*>(buffers[buffer] + byte_offset);
  }
};

// Calls make(Real{}) for the kind of the call's one result, if its tensors all have that kind.
template <class Make>
Kernel for_result_kind(const Call& call, Make make) {
  if (call.results.size() != 1 || call.results[0].buffer == kNoBuffer) return {};
  const at::ScalarType kind = call.results[0].kind;
  for (const Argument& argument : call.arguments) {
    if (argument.literal.isTensor() ||
        (!argument.views.empty() && argument.views[0].kind != kind)) {
      return {};
    }
  }
  if (kind == at::kFloat) return make(float{});
  return kind == at::kDouble ? make(double{}) : Kernel();
}

}  // namespace ftorch::graph
