#include <ATen/Parallel.h>

#include <climits>
#include <optional>

#include "core/libtorch.hpp"
#include "graph/kernels/kernel.hpp"
#include "graph/kernels/vector_math.hpp"

namespace ftorch::graph {
namespace {

// Multiplications worth waking a thread for.
constexpr int64_t kProductGrain = 1 << 20;

template <class Real>
using Multiply = std::function<void(const Product<Real>&)>;

// How column-major BLAS is told about the transpose of a matrix.
struct Transposed {
  char operation;
  int leading;
};

template <class Real>
std::optional<Transposed> transposed(const Matrix<Real>& matrix, int64_t rows, int64_t columns) {
  const auto form = [](char operation, int64_t leading, int64_t lines, int64_t length) {
    if (lines == 1) leading = length;
    const bool fits = leading >= length && std::max(leading, lines) <= INT_MAX;
    return fits ? std::optional(Transposed{operation, static_cast<int>(leading)}) : std::nullopt;
  };
  if (matrix.column_stride == 1) {
    if (const auto found = form('N', matrix.row_stride, rows, columns)) return found;
  }
  return matrix.row_stride == 1 ? form('T', matrix.column_stride, columns, rows) : std::nullopt;
}

template <class Real>
Multiply<Real> through_blas(const Product<Real>& shape) {
  using Gemm =
      void(const char*, const char*, const int*, const int*, const int*, const Real*, const Real*,
           const int*, const Real*, const int*, const Real*, Real*, const int*, size_t, size_t);
  static auto* const gemm =
      reinterpret_cast<Gemm*>(libtorch_symbol(std::is_same_v<Real, float> ? "sgemm_" : "dgemm_"));
  const auto out = transposed(shape.out, shape.rows, shape.columns);
  const auto left = transposed(shape.left, shape.rows, shape.inner);
  const auto right = transposed(shape.right, shape.inner, shape.columns);
  if (gemm == nullptr || !out || out->operation != 'N' || !left || !right) return {};
  return [=](const Product<Real>& p) {
    for (int64_t row = 0; row < p.rows && p.start.data; ++row) {
      std::copy_n(p.start.data + row * p.start.row_stride, p.columns,
                  p.out.data + row * p.out.row_stride);
    }
    at::internal::lazy_init_num_threads();
    const Real alpha = 1, beta = p.start.data != nullptr;
    const int m = static_cast<int>(p.columns), n = static_cast<int>(p.rows);
    const int k = static_cast<int>(p.inner);
    gemm(&right->operation, &left->operation, &m, &n, &k, &alpha, p.right.data, &right->leading,
         p.left.data, &left->leading, &beta, p.out.data, &out->leading, 1, 1);
  };
}

template <class Real>
Product<Real> transposed(const Product<Real>& p) {
  const auto flip = []<class Item>(const Matrix<Item>& matrix) {
    return Matrix<Item>{matrix.data, matrix.column_stride, matrix.row_stride};
  };
  return {flip(p.out), flip(p.start), flip(p.right), flip(p.left), p.columns, p.rows, p.inner};
}

// Shares out whole panels of columns or, if there are too few, rows.
template <class Real>
void in_parallel(void (*multiply)(const Product<Real>&), int64_t panel, const Product<Real>& p) {
  const int64_t work = p.rows * p.columns * p.inner;
  if (work < 2 * kProductGrain) return multiply(p);
  const bool by_columns = p.columns >= 2 * panel * at::get_num_threads() || p.rows < 16;
  const int64_t unit = by_columns ? panel : 1, length = by_columns ? p.columns : p.rows;
  const int64_t units = (length - 1) / unit + 1;
  at::parallel_for(0, units, units * kProductGrain / work + 1, [&](int64_t first, int64_t end) {
    Product<Real> part = by_columns ? transposed(p) : p;
    const int64_t begin = first * unit;
    part.rows = std::min(end * unit, length) - begin;
    part.out.data += begin * part.out.row_stride;
    part.left.data += begin * part.left.row_stride;
    if (part.start.data) part.start.data += begin * part.start.row_stride;
    multiply(by_columns ? transposed(part) : part);
  });
}

// BLAS spends longer setting up a small product than doing it, and libtorch's (MKL) keeps its best
// code for Intel's processors.
bool blas_is_faster([[maybe_unused]] int64_t work) {
#ifdef __x86_64__
  return work >= 8 * kProductGrain && __builtin_cpu_is("intel");
#else
  return true;
#endif
}

template <class Real>
Multiply<Real> choose(const Product<Real>& p) {
  const VectorCode<Real>* code = vector_code<Real>();
  if (code == nullptr || blas_is_faster(p.rows * p.columns * p.inner)) return through_blas(p);
  const bool has_dots = p.left.column_stride == 1 && p.right.row_stride == 1 && p.inner > 1;
  const auto run = [panel = code->panel_columns](auto multiply, bool flips = false) {
    return [=](const Product<Real>& product) {
      in_parallel(multiply, panel, flips ? transposed(product) : product);
    };
  };
  if (has_dots && p.columns == 1 && p.out.row_stride == 1 && p.start.row_stride <= 1) {
    return run(code->multiply_by_dots, /*flips=*/true);
  }
  if (has_dots && p.rows <= 3) return run(code->multiply_by_dots);
  if (p.right.column_stride == 1 || p.right.row_stride == 1) return run(code->multiply);
  return {};
}

// The last two dimensions of a view, with no address yet.
template <class Item>
Matrix<Item> layout(const View& view) {
  const auto stride = [&](size_t from_end) {
    const size_t dim = view.shape.size() - from_end;
    return view.shape[dim] == 1 ? 1 : view.strides[dim];
  };
  return {nullptr, stride(2), stride(1)};
}

// Views of three dimensions hold a batch of products.
template <class Real>
Kernel product_kernel(const View& out, const View& start, const View& left, const View& right) {
  const Product<Real> shape{layout<Real>(out),        layout<const Real>(start),
                            layout<const Real>(left), layout<const Real>(right),
                            out.shape.end()[-2],      out.shape.back(),
                            left.shape.back()};
  if (out.size() == 0 || shape.inner == 0 || shape.out.column_stride != 1 ||
      (start.buffer != kNoBuffer && shape.start.column_stride != 1)) {
    return {};
  }
  const Multiply<Real> multiply = choose(shape);
  if (!multiply) return {};
  const bool is_batch = out.shape.size() == 3;
  const std::array steps{out.strides[0], left.strides[0], right.strides[0]};
  return [=, count = is_batch ? out.shape[0] : 1, out = Address<Real>(out),
          start = Address<Real>(start), left = Address<Real>(left),
          right = Address<Real>(right)](std::byte* const* buffers) {
    const auto run = [&](int64_t first, int64_t end) {
      Product<Real> product = shape;
      product.start.data = start.in(buffers);
      for (int64_t i = first; i < end; ++i) {
        product.out.data = out.in(buffers) + i * steps[0];
        product.left.data = left.in(buffers) + i * steps[1];
        product.right.data = right.in(buffers) + i * steps[2];
        multiply(product);
      }
    };
    if (count == 1) return run(0, 1);
    at::parallel_for(0, count, kProductGrain / (shape.rows * shape.columns * shape.inner) + 1, run);
  };
}

}  // namespace

Kernel matmul_kernel(const Call& call) {
  const bool has_start = call.name() == "addmm";
  if ((!has_start && call.name() != "mm" && call.name() != "bmm") ||
      call.op->schema().is_mutable() || !call.op->schema().overload_name().empty()) {
    return {};
  }
  const auto view = [&](size_t position) { return call.arguments[position].views[0]; };
  const auto is_one = [&](size_t position) {
    return call.arguments[position].literal.toScalar().equal(1);
  };
  if (has_start && !(is_one(3) && is_one(4))) return {};
  const View& out = call.results[0];
  return for_real_kind(call, [&]<class Real>(Real) {
    return product_kernel<Real>(out, (has_start ? view(0) : View()).expanded(out.shape),
                                view(has_start), view(has_start + 1));
  });
}

}  // namespace ftorch::graph
