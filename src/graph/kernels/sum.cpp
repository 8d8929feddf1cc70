#include <c10/core/WrapDimMinimal.h>

#include "core/simd.hpp"
#include "graph/kernels/kernel.hpp"

namespace ftorch::graph {
namespace {

// Longer chains of additions need ATen's cascade for their accuracy, and larger sums its threads.
constexpr int64_t kLongestChain = 512;
constexpr int64_t kMostElements = 8 * kGrain;

// Three dimensions of the input and the output, from fastest to slowest.
struct Walk {
  std::array<StridedLoop<2>::Dimension, 3> dims;
  int64_t sums;
  double divisor;
};

template <class Real>
void add_up(const Walk& walk, const Real* in_base, Real* out_base) {
  const auto& [fast, middle, slow] = walk.dims;
  const int64_t count = fast.extent, in_step = fast.strides[0], out_step = fast.strides[1];
  for (int64_t k = 0; k < slow.extent; ++k) {
    for (int64_t j = 0; j < middle.extent; ++j) {
      const Real* in = in_base + j * middle.strides[0] + k * slow.strides[0];
      Real* out = out_base + j * middle.strides[1] + k * slow.strides[1];
      const bool is_first = (j == 0 || middle.strides[1] != 0) && (k == 0 || slow.strides[1] != 0);
      // Inlined with constant steps, so that the common cases become vector loops.
      const auto along = [&](int64_t step) {
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t i = 0; i < count; ++i) total += in[i * step];
        *out = static_cast<Real>(is_first ? total : *out + total);
      };
      const auto across = [&](int64_t from, int64_t to, bool starts) {
#pragma GCC ivdep
        for (int64_t i = 0; i < count; ++i) out[i * to] = (starts ? 0 : out[i * to]) + in[i * from];
      };
      if (out_step == 0) {
        in_step == 1 ? along(1) : along(in_step);
      } else if (in_step == 1 && out_step == 1) {
        is_first ? across(1, 1, true) : across(1, 1, false);
      } else {
        across(in_step, out_step, is_first);
      }
    }
  }
  if (walk.divisor == 1) return;
  for (int64_t i = 0; i < walk.sums; ++i) out_base[i] /= static_cast<Real>(walk.divisor);
}

// The strides that send each element of `in` to its sum.
Extents strides_to_sums(const View& in, const View& out, const c10::IValue& listed) {
  const auto dims = listed.isIntList() ? listed.toIntVector() : std::vector<int64_t>();
  std::vector<bool> is_summed(in.shape.size(), dims.empty());
  for (const int64_t dim : dims) is_summed[c10::maybe_wrap_dim(dim, std::ssize(in.shape))] = true;
  const bool keeps_dims = out.shape.size() == in.shape.size();
  Extents strides;
  for (size_t dim = 0, out_dim = 0; dim < in.shape.size(); ++dim) {
    strides.push_back(is_summed[dim] ? 0 : out.strides[out_dim]);
    if (keeps_dims || !is_summed[dim]) ++out_dim;
  }
  return strides;
}

}  // namespace

Kernel sum_kernel(const Call& call) {
  if (call.name() != "sum" && call.name() != "mean") return {};
  return for_real_kind(call, [&]<class Real>(Real) -> Kernel {
    const View &in = call.arguments[0].views[0], &out = call.results[0];
    if (in.shape.empty() || in.size() == 0 || in.size() > kMostElements) return {};
    const StridedLoop<2> loop(in.shape,
                              {in.strides, strides_to_sums(in, out, call.arguments[1].literal)});
    const int64_t terms = in.size() / out.size();
    Walk walk{{}, out.size(), call.name() == "mean" ? static_cast<double>(terms) : 1};
    walk.dims.fill({1, {}});
    if (loop.dimensions().size() > walk.dims.size()) return {};
    std::ranges::copy(loop.dimensions(), walk.dims.begin());
    // A run along the fastest dimension is added in real64.
    if (terms / (walk.dims[0].strides[1] == 0 ? walk.dims[0].extent : 1) > kLongestChain) return {};
    return [walk, run = simd::widest<&add_up<Real>>(), in = Address<Real>(in),
            out = Address<Real>(out)](std::byte* const* buffers) {
      run(walk, in.in(buffers), out.in(buffers));
    };
  });
}

}  // namespace ftorch::graph
