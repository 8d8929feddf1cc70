// Compiled with -mavx512f.
#include <immintrin.h>

#include "graph/kernels/x86/vector_code.hpp"

namespace ftorch::graph {
namespace {

struct Registers {
  static constexpr int kVectorsInTile = 4;
  static constexpr int rows_in_tile(int vectors) { return vectors == 4 ? 6 : 8; }
  static unsigned first(int64_t count) { return (1U << count) - 1; }
};

struct Singles : Registers {
  using Real = float;
  using Vector = __m512;
  static Vector load(const Real* from) { return _mm512_loadu_ps(from); }
  static void store(Real* to, Vector value) { _mm512_storeu_ps(to, value); }
  static Vector repeat(Real value) { return _mm512_set1_ps(value); }
  static Vector fma(Vector x, Vector y, Vector z) { return _mm512_fmadd_ps(x, y, z); }
  static Vector load_first(const Real* from, int64_t count, Vector rest) {
    return _mm512_mask_loadu_ps(rest, first(count), from);
  }
  static void store_first(Real* to, Vector value, int64_t count) {
    _mm512_mask_storeu_ps(to, first(count), value);
  }
  static void zip(Vector x, Vector y, Vector& low, Vector& high) {
    const __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    low = _mm512_permutex2var_ps(x, order, y);
    high = _mm512_permutex2var_ps(x, _mm512_add_epi32(order, _mm512_set1_epi32(8)), y);
  }
};

struct Doubles : Registers {
  using Real = double;
  using Vector = __m512d;
  static Vector load(const Real* from) { return _mm512_loadu_pd(from); }
  static void store(Real* to, Vector value) { _mm512_storeu_pd(to, value); }
  static Vector repeat(Real value) { return _mm512_set1_pd(value); }
  static Vector fma(Vector x, Vector y, Vector z) { return _mm512_fmadd_pd(x, y, z); }
  static Vector load_first(const Real* from, int64_t count, Vector rest) {
    return _mm512_mask_loadu_pd(rest, first(count), from);
  }
  static void store_first(Real* to, Vector value, int64_t count) {
    _mm512_mask_storeu_pd(to, first(count), value);
  }
  static void zip(Vector x, Vector y, Vector& low, Vector& high) {
    low = _mm512_permutex2var_pd(x, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), y);
    high = _mm512_permutex2var_pd(x, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), y);
  }
};

}  // namespace

constinit const VectorCode<float> kAvx512Singles = Code<Singles>::table();
constinit const VectorCode<double> kAvx512Doubles = Code<Doubles>::table();

}  // namespace ftorch::graph
