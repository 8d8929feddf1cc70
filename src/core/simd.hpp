// Compiles a loop for several instruction sets, and picks one at run time.
#pragma once

#include <ATen/Version.h>

namespace ftorch::simd {

#ifdef __x86_64__

enum class Level { kBaseline, kAvx2, kAvx512 };

// libtorch's own choice, so ATEN_CPU_CAPABILITY applies here too.
inline Level level() {
  static const Level chosen = [] {
    const std::string name = at::get_cpu_capability();
    return name == "AVX512" ? Level::kAvx512 : name == "AVX2" ? Level::kAvx2 : Level::kBaseline;
  }();
  return chosen;
}

template <auto kLoop, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] auto with_avx2(Arguments... arguments) {
  return kLoop(arguments...);
}

template <auto kLoop, class... Arguments>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma"), gnu::flatten]] auto with_avx512(
    Arguments... arguments) {
  return kLoop(arguments...);
}

// A pointer to the widest version of the function `kLoop` that this processor runs.
template <auto kLoop>
auto widest() {
  return []<class Result, class... Arguments>(Result (*baseline)(Arguments...)) {
    if (level() == Level::kAvx512) return &with_avx512<kLoop, Arguments...>;
    if (level() == Level::kAvx2) return &with_avx2<kLoop, Arguments...>;
    return baseline;
  }(kLoop);
}

#else

template <auto kLoop>
auto widest() {
  return kLoop;
}

#endif

}  // namespace ftorch::simd
