// Usage: cpp_bench c|libtorch WORKLOAD THREADS ARGUMENTS... Prints seconds.
#include "bench.hpp"

int main(int count, char** words) {
  const Arguments all(words + 1, words + count);
  const bool through_abi = all.at(0) == "c";
  check(ftorch_set_num_threads(std::stoi(all.at(2))));
  const Arguments arguments(all.begin() + 3, all.end());
  if (all[1] == "optimizer") time_optimizer_step(through_abi, arguments);
  if (all[1] == "network") time_network(through_abi, arguments);
}
