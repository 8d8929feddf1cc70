#include "graph/kernels/vector_math.hpp"

#include <c10/util/StringUtil.h>
#include <dlfcn.h>

#include "core/simd.hpp"

namespace ftorch::graph {

#ifdef __x86_64__

template <>
const VectorCode<float>* vector_code() {
  return std::array{decltype(&kAvx2Singles)(), &kAvx2Singles,
                    &kAvx512Singles}[static_cast<int>(simd::level())];
}

template <>
const VectorCode<double>* vector_code() {
  return std::array{decltype(&kAvx2Doubles)(), &kAvx2Doubles,
                    &kAvx512Doubles}[static_cast<int>(simd::level())];
}

// Looked up at run time, because which functions glibc has depends on its release.
void* vector_function(const char* name, bool is_double) {
  static void* const library = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr || simd::level() == simd::Level::kBaseline) return nullptr;
  const bool wide = simd::level() == simd::Level::kAvx512;
  const int lanes = (wide ? 16 : 8) / (is_double ? 2 : 1);
  // As the x86-64 vector function ABI spells it.
  const auto symbol = c10::str("_ZGV", wide ? "eN" : "dN", lanes, "v_", name, is_double ? "" : "f");
  return dlsym(library, symbol.c_str());
}

#else

template <class Real>
const VectorCode<Real>* vector_code() {
  return nullptr;
}
template const VectorCode<float>* vector_code();
template const VectorCode<double>* vector_code();

void* vector_function(const char*, bool) {
  return nullptr;
}

#endif

}  // namespace ftorch::graph
