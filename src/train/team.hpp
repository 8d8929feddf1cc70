// The ranks that share a fit. With an optimizer that is not distributed, there is one.
#pragma once

#include "optim/replicas.hpp"

namespace ftorch::train {

class Team {
 public:
  // Runs a whole fit, so that a failure on one rank is a failure on all. That needs `work` to end
  // with a collective call.
  static void share_failure(const optim::Optimizer& optimizer, c10::function_ref<void()> work);

  // While it lasts, the optimizer takes weighted means.
  explicit Team(const optim::Optimizer& optimizer);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int rank() const { return replicas_ ? replicas_->ranks().rank() : 0; }
  int size() const { return replicas_ ? replicas_->ranks().size() : 1; }
  bool leads() const { return rank() == 0; }
  bool is_distributed() const { return replicas_ != nullptr; }
  // This rank's weight in the steps and averages that follow.
  void weigh(double mass) const;

  // The rest are collective.
  void agree(distributed::Communicator::ListFacts list = {}) const;
  template <class... Numbers>
  auto sum(Numbers... numbers) const {
    static_assert(sizeof...(numbers) <= distributed::Communicator::kMostTotals);
    std::array totals{static_cast<double>(numbers)...};
    if (replicas_) replicas_->ranks().meet(kCall, {}, {}, totals);
    return totals;
  }
  int64_t largest(int64_t number) const;
  void average_buffers(const NamedCells& state) const;

 private:
  static constexpr const char* kCall = "torch_model_fit";

  optim::Replicas* replicas_;
  optim::Replicas::Weighting earlier_{};
};

}  // namespace ftorch::train
