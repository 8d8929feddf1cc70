// Direct implementations of common calls, with every decision about layout taken ahead.
#pragma once

#include <functional>

#include "graph/trace.hpp"

namespace ftorch::graph {

// Takes the address of each buffer, and writes to the call's results.
using Kernel = std::function<void(std::byte* const* buffers)>;

// Each is empty if it has nothing for this call. The first tries all the others, and fusion.hpp.
Kernel single_kernel(const Call& call);
Kernel sum_kernel(const Call& call);
Kernel matmul_kernel(const Call& call);
Kernel convolution_kernel(const Call& call);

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

// Calls make(Real{}) if the call's tensors are all in buffers, and of one real kind.
template <class Make>
Kernel for_real_kind(const Call& call, Make make) {
  if (call.arguments[0].views.empty()) return {};
  const at::ScalarType kind = call.arguments[0].views[0].kind;
  const auto differs = [kind](const View& view) {
    return view.buffer != kNoBuffer && view.kind != kind;
  };
  for (const auto& [form, views, literal] : call.arguments) {
    if ((literal.isTensor() && literal.toTensor().defined()) || std::ranges::any_of(views, differs))
      return {};
  }
  if (std::ranges::any_of(call.results, differs)) return {};
  if (kind == at::kFloat) return make(float{});
  return kind == at::kDouble ? make(double{}) : Kernel();
}

}  // namespace ftorch::graph
