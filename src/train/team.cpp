#include "train/team.hpp"

#include <utility>

namespace ftorch::train {

void Team::share_failure(const optim::Optimizer& optimizer, c10::function_ref<void()> work) {
  if (optimizer.replicas() == nullptr) return work();
  distributed::Communicator& ranks = optimizer.replicas()->ranks();
  const int64_t shared = ranks.shared_failures();
  try {
    work();
  } catch (const std::exception&) {
    if (ranks.shared_failures() != shared) throw;
    // Whichever meeting the others have come to, this is the one that they get.
    ranks.meet(kCall, [] { throw; });
  }
}

Team::Team(const optim::Optimizer& optimizer) : replicas_(optimizer.replicas()) {
  if (replicas_) earlier_ = std::exchange(replicas_->weighting, {false, {}});
}

Team::~Team() {
  if (replicas_) replicas_->weighting = earlier_;
}

void Team::weigh(double mass) const {
  if (replicas_) replicas_->weighting.sample_count = mass;
}

void Team::agree(distributed::Communicator::ListFacts list) const {
  if (replicas_) replicas_->ranks().meet(kCall, {}, list);
}

int64_t Team::largest(int64_t number) const {
  if (replicas_ == nullptr) return number;
  agree();
  for (const std::string& other : replicas_->ranks().gather(std::to_string(number))) {
    number = std::max<int64_t>(number, std::stoll(other));
  }
  return std::stoll(replicas_->ranks().broadcast(std::to_string(number)));
}

void Team::average_buffers(const NamedCells& state) const {
  if (replicas_) replicas_->average(kCall, [&] { return state; });
}

}  // namespace ftorch::train
