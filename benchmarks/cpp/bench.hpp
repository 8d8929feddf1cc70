// The timing loop and the workloads. See measure.py for the method.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ftorch.h"

using Arguments = std::vector<std::string>;

template <class Pass>
void print_time(Pass pass) {
  using Clock = std::chrono::steady_clock;
  double best = 1e300, total = 0;
  for (long passes = 1, laps = 0; laps < 8 || total < 0.4; ++laps) {
    const auto started = Clock::now();
    for (long i = 0; i < passes; ++i) pass();
    const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    best = std::min(best, seconds / passes);
    total += seconds;
    if (seconds < 0.01) passes *= 2;
  }
  std::cout << best << "\n";
}

inline void check(ftorch_status status) {
  if (status != FTORCH_OK) throw std::runtime_error(ftorch_error_message());
}

// Each workload runs through this library's C ABI, or else with plain libtorch.
void time_optimizer_step(bool through_abi, const Arguments& arguments);
void time_network(bool through_abi, const Arguments& arguments);
