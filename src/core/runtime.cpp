// ABI: process-wide settings.
#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include "core/error.hpp"
#include "core/guard.hpp"
#include "core/replay.hpp"

using namespace ftorch;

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
  });
}

ftorch_status ftorch_get_num_threads(int32_t* count) {
  return replayable_guard(__func__, [&] { required(count, "count") = at::get_num_threads(); });
}
