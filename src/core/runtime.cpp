// ABI: process-wide settings.
#include "core/runtime.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <atomic>
#include <cstdlib>

#include "core/error.hpp"
#include "core/guard.hpp"
#include "core/replay.hpp"

using namespace ftorch;

namespace {

std::atomic<bool> threads_were_chosen = false;

}  // namespace

void ftorch::limit_default_threads(int most) {
  if (threads_were_chosen || std::getenv("OMP_NUM_THREADS") || std::getenv("MKL_NUM_THREADS"))
    return;
  if (most < at::get_num_threads()) at::set_num_threads(most);
}

ftorch_status ftorch_manual_seed(int64_t seed) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay([seed] { at::manual_seed(static_cast<uint64_t>(seed)); },
                     {static_cast<double>(seed)});
  });
}

ftorch_status ftorch_set_num_threads(int32_t count) {
  return guard(__func__, [&] {
    // OpenMP ends the process when it cannot start a thread.
    constexpr int32_t kMostThreads = 4096;
    FTORCH_REQUIRE(count >= 1 && count <= kMostThreads, "the thread count must be from 1 to ",
                   kMostThreads, ", not ", count);
    at::set_num_threads(count);
    threads_were_chosen = true;
  });
}

ftorch_status ftorch_get_num_threads(int32_t* count) {
  return replayable_guard(__func__, [&] { required(count, "count") = at::get_num_threads(); });
}
