// VectorCode for any instruction set that a struct `Isa` describes (see avx2.cpp). It uses nothing
// of the standard library, whose inline functions would be shared with code for other processors.
#pragma once

#include "graph/kernels/vector_math.hpp"

namespace ftorch::graph {
namespace {

template <class Isa>
class Code {
  using Real = typename Isa::Real;
  using Vector = typename Isa::Vector;
  static constexpr int kLanes = sizeof(Vector) / sizeof(Real);
  static constexpr int kPanel = Isa::kVectorsInTile * kLanes;
  // A panel of the right factor stays in the first cache.
  static constexpr int64_t kDepth = 128;

 public:
  static constexpr VectorCode<Real> table() { return {&multiply, &multiply_by_dots, &map, kPanel}; }

 private:
  static int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }

  static Vector load(const Real* from, int64_t count) {
    return count >= kLanes ? Isa::load(from) : Isa::load_first(from, count, Vector{});
  }
  static void store(Real* to, Vector value, int64_t count) {
    count >= kLanes ? Isa::store(to, value) : Isa::store_first(to, value, count);
  }

  static void map(const void* function, Real* out, const Real* in, int64_t count) {
    const auto apply = reinterpret_cast<Vector (*)(Vector)>(const_cast<void*>(function));
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) Isa::store(out + i, apply(Isa::load(in + i)));
    if (i == count) return;
    // A half lies well inside the domain of every function.
    const Vector rest = Isa::load_first(in + i, count - i, Isa::repeat(0.5));
    Isa::store_first(out + i, apply(rest), count - i);
  }

  // Rows [row, row + kRows) of a panel, whose right factor is padded to whole vectors.
  template <int kRows, int kVectors>
  static void tile(const Product<Real>& panel, int64_t row) {
    Vector sums[kRows][kVectors];
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      const int64_t count = v + 1 < kVectors ? kLanes : panel.columns - v * kLanes;
      sums[r][v] =
          panel.start.data == nullptr
              ? Vector{}
              : load(panel.start.data + (row + r) * panel.start.row_stride + v * kLanes, count);
    }
    const Real* left = panel.left.data + row * panel.left.row_stride;
    const Real* right = panel.right.data;
    for (int64_t k = panel.inner; k > 0; --k) {
      Vector factors[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) factors[v] = Isa::load(right + v * kLanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Vector weight = Isa::repeat(left[r * panel.left.row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Isa::fma(weight, factors[v], sums[r][v]);
      }
      left += panel.left.column_stride;
      right += panel.right.row_stride;
    }
    const Matrix<Real> out = panel.out;
    const int64_t last = panel.columns - (kVectors - 1) * kLanes;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      store(out.data + (row + r) * out.row_stride + v * kLanes, sums[r][v],
            v + 1 < kVectors ? kLanes : last);
    }
  }

  template <int kVectors, int kRows = Isa::rows_in_tile(kVectors)>
  static void tiles(const Product<Real>& panel, int64_t row = 0) {
    for (; row + kRows <= panel.rows; row += kRows) tile<kRows, kVectors>(panel, row);
    if constexpr (kRows > 1) tiles<kVectors, (kRows > 4 ? 4 : kRows / 2)>(panel, row);
  }

  template <int kVectors = Isa::kVectorsInTile>
  static void multiply_panel(const Product<Real>& panel) {
    if constexpr (kVectors > 1) {
      if (panel.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(panel);
    }
    tiles<kVectors>(panel);
  }

  // Writes a square of columns, of which `width` exist and have `height` elements, as rows.
  static void transpose(Real* to, const Real* from, int64_t stride, int64_t width, int64_t height) {
    Vector lines[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i)
      lines[i] = i < width ? load(from + i * stride, height) : Vector{};
#pragma GCC unroll 4
    for (int round = 1; round < kLanes; round *= 2) {
      Vector zipped[kLanes];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes / 2; ++i) {
        Isa::zip(lines[i], lines[i + kLanes / 2], zipped[2 * i], zipped[2 * i + 1]);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) lines[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) Isa::store(to + i * kPanel, lines[i]);
  }

  static void pack(Real* packed, const Product<Real>& panel) {
    const auto [data, row_stride, column_stride] = panel.right;
    if (column_stride == 1) {
      for (int64_t k = 0; k < panel.inner; ++k) {
        for (int64_t j = 0; j < panel.columns; j += kLanes) {
          Isa::store(packed + k * kPanel + j, load(data + k * row_stride + j, panel.columns - j));
        }
      }
      return;
    }
    for (int64_t j = 0; j < panel.columns; j += kLanes) {
      for (int64_t k = 0; k < panel.inner; k += kLanes) {
        transpose(packed + k * kPanel + j, data + j * column_stride + k, column_stride,
                  panel.columns - j, panel.inner - k);
      }
    }
  }

  static void multiply(const Product<Real>& whole) {
    alignas(64) Real packed[kDepth * kPanel];
    for (int64_t k = 0; k < whole.inner; k += kDepth) {
      for (int64_t j = 0; j < whole.columns; j += kPanel) {
        Product<Real> panel = whole;
        panel.columns = least(kPanel, whole.columns - j);
        panel.inner = least(kDepth, whole.inner - k);
        panel.out.data += j;
        if (whole.start.data) panel.start.data += j;
        if (k > 0) panel.start = {panel.out.data, panel.out.row_stride, 1};
        panel.left.data += k * whole.left.column_stride;
        panel.right.data += k * whole.right.row_stride + j * whole.right.column_stride;
        // Rows that lie far apart would push each other out of the cache.
        const bool is_scattered = whole.right.row_stride > kPanel && whole.rows > 16;
        if (whole.right.column_stride != 1 || panel.columns % kLanes != 0 || is_scattered) {
          pack(packed, panel);
          panel.right = {packed, kPanel, 1};
        }
        multiply_panel(panel);
      }
    }
  }

  // The dot products of a vector with up to kLanes lines.
  static Vector dots(const Real* vector, const Real* lines, int64_t stride, int64_t count,
                     int64_t length) {
    Vector sums[kLanes] = {};
    for (int64_t k = 0; k < length; k += kLanes) {
      const Vector x = load(vector + k, length - k);
      const Real* line = lines + k;
      if (count >= kLanes && k + kLanes <= length) {
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i, line += stride)
          sums[i] = Isa::fma(Isa::load(line), x, sums[i]);
      } else {
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i, line += stride) {
          if (i < count) sums[i] = Isa::fma(load(line, length - k), x, sums[i]);
        }
      }
    }
#pragma GCC unroll 4
    for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < half; ++i) {
        Vector low, high;
        Isa::zip(sums[i], sums[i + half], low, high);
        sums[i] = low + high;
      }
    }
    return sums[0];
  }

  static void multiply_by_dots(const Product<Real>& product) {
    const auto& [out, start, left, right, rows, columns, inner] = product;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t j = 0; j < columns; j += kLanes) {
        Vector sums = dots(left.data + row * left.row_stride, right.data + j * right.column_stride,
                           right.column_stride, columns - j, inner);
        if (start.data) {
          sums += start.column_stride == 0
                      ? Isa::repeat(start.data[row * start.row_stride])
                      : load(start.data + row * start.row_stride + j, columns - j);
        }
        store(out.data + row * out.row_stride + j, sums, columns - j);
      }
    }
  }
};

}  // namespace
}  // namespace ftorch::graph
