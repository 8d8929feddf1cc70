// The ranks of a transport, and the rule that keeps them from hanging: every collective call begins
// with a meeting, a message of one fixed size that says whether all are well and doing the same.
#pragma once

#include <c10/util/FunctionRef.h>

#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "distributed/facts.hpp"
#include "ftorch/distributed.h"

namespace ftorch::distributed {

// Spins briefly, and then lets other processes have the core: there may be more ranks than cores.
template <class Condition>
void wait_until(Condition condition) {
  for (int64_t spins = 0; !condition(); ++spins) {
    if (spins > 200) std::this_thread::yield();
  }
}

class Communicator {
 public:
  using Work = c10::function_ref<void()>;
  using ListFacts = c10::function_ref<void(Facts&)>;
  static constexpr size_t kMostTotals = 9;

  explicit Communicator(const ftorch_transport& transport);

  int rank() const { return rank_; }
  int size() const { return size_; }
  // A function of the MPI library's, or null.
  void* symbol(const char* name) const;

  // Runs `work`, which doesn't communicate. Fails on all ranks if that fails on any, or if they
  // differ in `call` or in their facts. Otherwise replaces `totals` with their sums over the ranks.
  void meet(const char* call, Work work, ListFacts list = {}, std::span<double> totals = {});

  // How many meetings have failed.
  int64_t shared_failures() const { return shared_failures_; }

  // All ranks must call the rest alike, as a meeting can ensure.
  void sum(std::span<double> numbers);
  std::string broadcast(std::string bytes);
  // One string from each rank. Only rank 0 gets them.
  std::vector<std::string> gather(const std::string& bytes);

  // Starts an operation of the header's table, for wait() to finish.
  void start(int32_t operation, int slot, void* buffer, int64_t count, int width);
  void wait(int slot);

 private:
  struct Close {
    void operator()(ftorch_transport* transport) const;
  };

  void run(ftorch_link_request& request);
  static void check(int32_t code);
  void complete(int32_t operation, void* buffer, int64_t count, int width = 1);
  [[noreturn]] void fail_together(const std::string& failure);
  [[noreturn]] void fail_on_difference(const char* call, ListFacts list);

  std::unique_ptr<ftorch_transport, Close> transport_;
  std::string library_;
  int rank_, size_;
  int64_t shared_failures_ = 0;
};

}  // namespace ftorch::distributed
