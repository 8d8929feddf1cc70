// The timing loop and the command line. See measure.py for the method.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ftorch/core.h"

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

// A program's command line is: c|libtorch THREADS ARGUMENTS... Its workload runs through this
// library's C ABI, or else with plain libtorch.
void time_workload(bool through_abi, const Arguments& arguments);

int main(int count, char** words) {
  const Arguments all(words + 1, words + count);
  check(ftorch_set_num_threads(std::stoi(all.at(1))));
  time_workload(all[0] == "c", Arguments(all.begin() + 2, all.end()));
}
