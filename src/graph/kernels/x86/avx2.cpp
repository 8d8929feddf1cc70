// Compiled with -mavx2 -mfma.
#include <immintrin.h>

#include "graph/kernels/x86/vector_code.hpp"

namespace ftorch::graph {
namespace {

struct Registers {
  // A tile of sums fills most of the registers.
  static constexpr int kVectorsInTile = 2;
  static constexpr int rows_in_tile(int vectors) { return vectors == 2 ? 6 : 8; }
  // A mask of the first 32-bit words.
  static __m256i first(int64_t words) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(words)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
};

struct Singles : Registers {
  using Real = float;
  using Vector = __m256;
  static Vector load(const Real* from) { return _mm256_loadu_ps(from); }
  static void store(Real* to, Vector value) { _mm256_storeu_ps(to, value); }
  static Vector repeat(Real value) { return _mm256_set1_ps(value); }
  static Vector fma(Vector x, Vector y, Vector z) { return _mm256_fmadd_ps(x, y, z); }
  // Only `count` elements exist in memory. The other lanes come from `rest`.
  static Vector load_first(const Real* from, int64_t count, Vector rest) {
    const __m256i mask = first(count);
    return _mm256_blendv_ps(rest, _mm256_maskload_ps(from, mask), _mm256_castsi256_ps(mask));
  }
  static void store_first(Real* to, Vector value, int64_t count) {
    _mm256_maskstore_ps(to, first(count), value);
  }
  // x0 y0 x1 y1 ..., across the two results.
  static void zip(Vector x, Vector y, Vector& low, Vector& high) {
    const Vector even = _mm256_unpacklo_ps(x, y), odd = _mm256_unpackhi_ps(x, y);
    low = _mm256_permute2f128_ps(even, odd, 0x20);
    high = _mm256_permute2f128_ps(even, odd, 0x31);
  }
};

struct Doubles : Registers {
  using Real = double;
  using Vector = __m256d;
  static Vector load(const Real* from) { return _mm256_loadu_pd(from); }
  static void store(Real* to, Vector value) { _mm256_storeu_pd(to, value); }
  static Vector repeat(Real value) { return _mm256_set1_pd(value); }
  static Vector fma(Vector x, Vector y, Vector z) { return _mm256_fmadd_pd(x, y, z); }
  static Vector load_first(const Real* from, int64_t count, Vector rest) {
    const __m256i mask = first(2 * count);
    return _mm256_blendv_pd(rest, _mm256_maskload_pd(from, mask), _mm256_castsi256_pd(mask));
  }
  static void store_first(Real* to, Vector value, int64_t count) {
    _mm256_maskstore_pd(to, first(2 * count), value);
  }
  static void zip(Vector x, Vector y, Vector& low, Vector& high) {
    const Vector even = _mm256_unpacklo_pd(x, y), odd = _mm256_unpackhi_pd(x, y);
    low = _mm256_permute2f128_pd(even, odd, 0x20);
    high = _mm256_permute2f128_pd(even, odd, 0x31);
  }
};

}  // namespace

constinit const VectorCode<float> kAvx2Singles = Code<Singles>::table();
constinit const VectorCode<double> kAvx2Doubles = Code<Doubles>::table();

}  // namespace ftorch::graph
