#include "graph/kernels/kernel.hpp"

#include "graph/kernels/fusion.hpp"

namespace ftorch::graph {

Kernel single_kernel(const Call& call) {
  if (!call.is_on_host()) return {};
  if (Fusion fusion; fusion.add(call)) return fusion.compile([](int) { return false; });
  for (const auto make : {sum_kernel, matmul_kernel, convolution_kernel}) {
    if (Kernel kernel = make(call)) return kernel;
  }
  return {};
}

}  // namespace ftorch::graph
