// Direct implementations of common calls, with every decision about layout taken ahead.
#pragma once

#include <functional>

#include "graph/trace.hpp"

namespace ftorch::graph {

// Takes the address of each buffer, and writes to the call's result.
using Kernel = std::function<void(std::byte* const* buffers)>;

// Each is empty if it has nothing for this call.
Kernel elementwise_kernel(const Call& call);
Kernel sum_kernel(const Call& call);
Kernel matmul_kernel(const Call& call);

// What the kernels share.

// Elements worth waking a thread for.
constexpr int64_t kGrain = 1 << 15;

// "add" for both aten::add.Tensor and aten::add_.Scalar.
inline std::string_view base_name(const Call& call) {
  std::string_view name = call.op.schema().name();
  name.remove_prefix(std::string_view("aten::").size());
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

template <class Real>
struct Address {
  int buffer;
  int64_t byte_offset;
  explicit Address(const View& view) : buffer(view.buffer), byte_offset(view.byte_offset) {}
  Real* in(std::byte* const* buffers) const {
    return reinterpret_cast<Real*>(buffers[buffer] + byte_offset);
  }
};

// The strides that repeat `view` to fill `shape`.
inline Extents broadcast_strides(const View& view, const Extents& shape) {
  Extents strides(shape.size(), 0);
  const size_t added = shape.size() - view.shape.size();
  for (size_t dim = 0; dim < view.shape.size(); ++dim) {
    if (view.shape[dim] != 1) strides[added + dim] = view.strides[dim];
  }
  return strides;
}

// Calls make(Real{}) for the kind of the call's one result.
template <class Make>
Kernel for_result_kind(const Call& call, Make make) {
  if (call.results.size() != 1 || call.results[0].buffer == kNoBuffer) return {};
  if (call.results[0].kind == at::kFloat) return make(float{});
  return call.results[0].kind == at::kDouble ? make(double{}) : Kernel();
}

// A kernel that copies `from`, repeated as needed, into `to` of the same kind.
Kernel copy_kernel(const View& to, const View& from);

}  // namespace ftorch::graph
