#include <ATen/Parallel.h>

#include <climits>
#include <optional>

#include "core/libtorch.hpp"
#include "core/simd.hpp"
#include "graph/kernels.hpp"

namespace ftorch::graph {
namespace {

template <class Real>
using Gemm = void(const char*, const char*, const int*, const int*, const int*, const Real*,
                  const Real*, const int*, const Real*, const int*, const Real*, Real*, const int*,
                  size_t, size_t);

template <class Real>
Gemm<Real>* find_gemm() {
  return reinterpret_cast<Gemm<Real>*>(
      libtorch_symbol(std::is_same_v<Real, float> ? "sgemm_" : "dgemm_"));
}

// How column-major BLAS is told about the transpose of a matrix.
struct Transposed {
  char operation;
  int leading;
};

std::optional<Transposed> transposed(const View& matrix) {
  for (const int fast : {1, 0}) {
    const int64_t length = matrix.shape[fast];
    const int64_t leading = matrix.shape[1 - fast] == 1 ? length : matrix.strides[1 - fast];
    if ((matrix.strides[fast] == 1 || length == 1) && leading >= length && leading <= INT_MAX) {
      return Transposed{fast == 1 ? 'N' : 'T', static_cast<int>(leading)};
    }
  }
  return {};
}

// out[i] = keep * out[i] + dot(row i, vector). BLAS spends longer setting this up than doing it.
template <class Real>
void dot_rows(Real* out, const Real* matrix, const Real* vector, int64_t rows, int64_t length,
              int64_t row_stride, bool keep) {
  constexpr int64_t kTogether = 4;
  for (int64_t row = 0; row < rows; row += kTogether) {
    const auto start = [&](int64_t i) { return matrix + std::min(row + i, rows - 1) * row_stride; };
    const Real *a = start(0), *b = start(1), *c = start(2), *d = start(3);
    using Lanes [[gnu::vector_size(32), gnu::aligned(sizeof(Real)), gnu::may_alias]] = Real;
    constexpr int64_t kLanes = 32 / sizeof(Real);
    Lanes sums[kTogether] = {};
    int64_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const Lanes x = *reinterpret_cast<const Lanes*>(vector + i);
      sums[0] += *reinterpret_cast<const Lanes*>(a + i) * x;
      sums[1] += *reinterpret_cast<const Lanes*>(b + i) * x;
      sums[2] += *reinterpret_cast<const Lanes*>(c + i) * x;
      sums[3] += *reinterpret_cast<const Lanes*>(d + i) * x;
    }
    Real totals[kTogether];
    for (int64_t k = 0; k < kTogether; ++k) {
      const Lanes s = sums[k];
      totals[k] = (s[0] + s[2]) + (s[1] + s[3]);
      if constexpr (kLanes == 8) totals[k] += (s[4] + s[6]) + (s[5] + s[7]);
      for (int64_t j = i; j < length; ++j) totals[k] += start(k)[j] * vector[j];
    }
    for (int64_t k = 0; k < std::min(kTogether, rows - row); ++k) {
      out[row + k] = keep ? out[row + k] + totals[k] : totals[k];
    }
  }
}

// `keep` adds the product to what `out` holds.
template <class Real>
Kernel product_kernel(const View& out, const View& left, const View& right, bool keep) {
  const int64_t rows = out.shape[0], columns = out.shape[1], inner = left.shape[1];
  const auto out_form = transposed(out), left_form = transposed(left),
             right_form = transposed(right);
  if (std::min({rows, columns, inner}) == 0 || std::max({rows, columns, inner}) > INT_MAX ||
      !out_form || out_form->operation != 'N' || !left_form || !right_form) {
    return {};
  }
  const Address<Real> c(out), a(left), b(right);

  const bool one_row = rows == 1;
  if ((one_row || columns == 1) && left.strides[1] == 1 && right.strides[0] == 1 &&
      out.strides[one_row ? 1 : 0] == 1 && rows * columns * inner <= 8 * kGrain) {
    return [=, run = simd::widest<&dot_rows<Real>>(), matrix = one_row ? b : a,
            vector = one_row ? a : b,
            stride = one_row ? right.strides[1] : left.strides[0]](std::byte* const* buffers) {
      run(c.in(buffers), matrix.in(buffers), vector.in(buffers), rows * columns, inner, stride,
          keep);
    };
  }

  static Gemm<Real>* const gemm = find_gemm<Real>();
  if (gemm == nullptr) return {};
  return [=, m = static_cast<int>(columns), n = static_cast<int>(rows),
          k = static_cast<int>(inner)](std::byte* const* buffers) {
    at::internal::lazy_init_num_threads();
    const Real alpha = 1, beta = keep;
    gemm(&right_form->operation, &left_form->operation, &m, &n, &k, &alpha, b.in(buffers),
         &right_form->leading, a.in(buffers), &left_form->leading, &beta, c.in(buffers),
         &out_form->leading, 1, 1);
  };
}

}  // namespace

Kernel matmul_kernel(const Call& call) {
  const c10::FunctionSchema& schema = call.op.schema();
  const bool has_bias = schema.name() == "aten::addmm";
  if ((!has_bias && schema.name() != "aten::mm") || !schema.overload_name().empty()) return {};
  const auto view = [&](size_t position) { return call.arguments[position].views[0]; };
  const auto is_one = [&](size_t position) {
    return call.arguments[position].literal.toScalar().equal(1);
  };
  if (has_bias && !(is_one(3) && is_one(4))) return {};
  const View& out = call.results[0];
  Kernel product = for_result_kind(call, [&]<class Real>(Real) {
    return product_kernel<Real>(out, view(has_bias), view(has_bias + 1), has_bias);
  });
  if (!product || !has_bias) return product;
  return [product, spread_bias = copy_kernel(out, view(0))](std::byte* const* buffers) {
    spread_bias(buffers);
    product(buffers);
  };
}

}  // namespace ftorch::graph
