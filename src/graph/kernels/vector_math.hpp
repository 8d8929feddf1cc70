// Code that is written for one instruction set at a time.
#pragma once

#include <cstdint>

namespace ftorch::graph {

template <class Real>
struct Matrix {
  Real* data;
  int64_t row_stride, column_stride;
};

// out = start + left * right. The rows of `out` and `start` are contiguous, and so are the rows or
// the columns of `right`. `start` may have no data, for zeros.
template <class Real>
struct Product {
  Matrix<Real> out;
  Matrix<const Real> start, left, right;
  int64_t rows, columns, inner;
};

template <class Real>
struct VectorCode {
  // Each element's terms are added in order, so splitting a product doesn't change its result.
  void (*multiply)(const Product<Real>& product);
  // For few rows or columns, when the rows of `left` and the columns of `right` are contiguous.
  void (*multiply_by_dots)(const Product<Real>& product);
  // Applies a function from vector_function.
  void (*map)(const void* function, Real* out, const Real* in, int64_t count);
  int64_t panel_columns;  // that `multiply` takes at once
};

// For this processor, or null.
template <class Real>
const VectorCode<Real>* vector_code();

// The vector form of a function of C's mathematics library, such as "tanh", or null.
void* vector_function(const char* name, bool is_double);

// Each is compiled for its instruction set, and only where that exists.
extern const VectorCode<float> kAvx2Singles, kAvx512Singles;
extern const VectorCode<double> kAvx2Doubles, kAvx512Doubles;

}  // namespace ftorch::graph
