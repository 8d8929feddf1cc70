#include "core/float_env.hpp"

#include <ATen/Parallel.h>
#include <omp.h>

#include <optional>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ftorch {
namespace {

// Saving the whole environment takes as long as a small call, so x86 uses the SSE register alone
// unless traps are on.
#ifdef __x86_64__
constexpr unsigned kFlushBits = 0x8040;  // flush-to-zero and denormals-are-zero
unsigned read_status() {
  return _mm_getcsr();
}
void write_status(unsigned status) {
  if (status != _mm_getcsr()) _mm_setcsr(status);
}
bool traps_enabled(unsigned status) {
  return (status & _MM_MASK_MASK) != _MM_MASK_MASK;
}
#else
constexpr unsigned kFlushBits = 0;
unsigned read_status() {
  return static_cast<unsigned>(std::fetestexcept(FE_ALL_EXCEPT));
}
void write_status(unsigned status) {
  std::feclearexcept(FE_ALL_EXCEPT & ~static_cast<int>(status));
}
bool traps_enabled(unsigned) {
  return fegetexcept() > 0;
}
#endif

thread_local std::optional<std::fenv_t> worker_environment;

// libtorch shares its workers with the caller's own parallel regions.
template <class Action>
void on_each_worker(Action action) {
  if (omp_in_parallel() || at::get_num_threads() == 1) return;
#pragma omp parallel
  if (omp_get_thread_num() != 0) action();
}

}  // namespace

TrapsOff::TrapsOff() noexcept : status_register_(read_status()) {
  had_traps_ = traps_enabled(status_register_);
  if (!had_traps_) return;
  // Workers first: one that starts now must inherit the caller's traps, to get them back later.
  on_each_worker([] { std::feholdexcept(&worker_environment.emplace()); });
  std::feholdexcept(&saved_);
}

TrapsOff::~TrapsOff() {
  if (!had_traps_) {
    write_status(status_register_);
    return;
  }
  std::fesetenv(&saved_);
  on_each_worker([this] {
    std::fesetenv(worker_environment ? &*worker_environment : &saved_);
    worker_environment.reset();
  });
}

FlushSubnormals::FlushSubnormals(bool enable) noexcept : status_register_(read_status()) {
  if (enable) write_status(status_register_ | kFlushBits);
}

FlushSubnormals::~FlushSubnormals() {
  write_status(status_register_);
}

}  // namespace ftorch
