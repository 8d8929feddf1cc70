#include <c10/core/WrapDimMinimal.h>
#include <c10/util/accumulate.h>

#include "core/simd.hpp"
#include "graph/kernels.hpp"

namespace ftorch::graph {
namespace {

// Longer sums need ATen's cascade for their accuracy, and larger ones its threads.
constexpr int64_t kMostTerms = 512;
constexpr int64_t kMostElements = 4 * kGrain;

template <class Real>
void accumulate(const StridedLoop<2>& loop, const Real* in_base, Real* out_base) {
  const int64_t in_step = loop.run_strides()[0];
  const int64_t out_step = loop.run_strides()[1];
  loop.for_each_run(0, loop.size(), [&](const auto& offsets, int64_t count) {
    const Real* in = in_base + offsets[0];
    Real* out = out_base + offsets[1];
    if (in_step == 1 && out_step == 1) {
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) out[i] += in[i];
    } else if (in_step == 1 && out_step == 0) {
      Real total = 0;
#pragma omp simd reduction(+ : total)
      for (int64_t i = 0; i < count; ++i) total += in[i];
      *out += total;
    } else {
      for (int64_t i = 0; i < count; ++i) out[i * out_step] += in[i * in_step];
    }
  });
}

}  // namespace

Kernel sum_kernel(const Call& call) {
  const std::string& overload = call.op.schema().overload_name();
  if (base_name(call) != "sum" || !(overload.empty() || overload == "dim_IntList")) return {};
  const View& in = call.arguments[0].views[0];
  const View& out = call.results[0];
  const c10::IValue& listed = call.arguments[1].literal;
  const auto dims = listed.isIntList() ? listed.toIntVector() : std::vector<int64_t>();
  const int64_t elements = c10::multiply_integers(in.shape);
  const int64_t sums = c10::multiply_integers(out.shape);
  if (in.shape.empty() || in.kind != out.kind || elements > kMostElements ||
      elements > sums * kMostTerms) {
    return {};
  }
  std::vector<bool> is_summed(in.shape.size(), dims.empty());
  for (const int64_t dim : dims) {
    is_summed[c10::maybe_wrap_dim(dim, std::ssize(in.shape))] = true;
  }
  const bool keeps_dims = out.shape.size() == in.shape.size();
  Extents out_strides;
  for (size_t dim = 0, out_dim = 0; dim < in.shape.size(); ++dim) {
    out_strides.push_back(is_summed[dim] ? 0 : out.strides[out_dim]);
    if (keeps_dims || !is_summed[dim]) ++out_dim;
  }
  return for_result_kind(call, [&]<class Real>(Real) -> Kernel {
    return [loop = StridedLoop<2>(in.shape, {in.strides, out_strides}), sums,
            run = simd::widest<&accumulate<Real>>(), in = Address<Real>(in),
            out = Address<Real>(out)](std::byte* const* buffers) {
      std::fill_n(out.in(buffers), sums, 0);
      run(loop, in.in(buffers), out.in(buffers));
    };
  });
}

}  // namespace ftorch::graph
