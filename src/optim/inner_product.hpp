#pragma once

#include <cstdint>
#include <numeric>

namespace ftorch::optim {

// In real64. Fixed lanes give the same sum in every instruction set.
template <class Real>
double inner_product(const Real* a, const Real* b, int64_t count) {
  constexpr int kLanes = 16;
  double sums[kLanes] = {};
  for (; count >= kLanes; count -= kLanes, a += kLanes, b += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += double{a[lane]} * b[lane];
  }
  for (int lane = 0; lane < count; ++lane) sums[lane] += double{a[lane]} * b[lane];
  return std::accumulate(sums, sums + kLanes, 0.0);
}

}  // namespace ftorch::optim
