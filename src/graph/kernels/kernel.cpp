#include "graph/kernels/kernel.hpp"

#include "graph/kernels/fusion.hpp"

namespace ftorch::graph {

Kernel single_kernel(const Call& call) {
  if (Fusion fusion; fusion.add(call)) return fusion.compile([](int) { return false; });
  if (Kernel kernel = sum_kernel(call)) return kernel;
  return matmul_kernel(call);
}

}  // namespace ftorch::graph
