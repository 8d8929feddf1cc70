// Applies a schedule to an optimizer, and counts its steps.
#pragma once

#include <functional>

#include "optim/optimizer.hpp"
#include "scheduler/schedule.hpp"

namespace ftorch::scheduler {

class Scheduler final : public Object {
 public:
  static constexpr ObjectType kType{"a scheduler"};

  // Each sets the optimizer's rates to the schedule's first.
  // `code` is a row of the header's table of schedules.
  Scheduler(optim::Optimizer& optimizer, int32_t code, std::span<const ftorch_option> options);
  // The initial rate times factor(steps).
  Scheduler(optim::Optimizer& optimizer, std::function<double(int64_t)> factor);
  // Each part starts afresh at its milestone.
  Scheduler(optim::Optimizer& optimizer, std::span<const Scheduler* const> parts,
            std::span<const int32_t> milestones);

  const optim::Optimizer& optimizer() const { return *optimizer_; }
  // Whether a step needs the metric. Others ignore it.
  bool needs_metric() const { return named_.schedule->needs_metric(); }
  void step(std::optional<double> metric = {});
  int64_t last_epoch() const { return epoch_; }

  // Its position, but not its options.
  void save(Archive& archive) const;
  void prepare_load(const Archive& archive, Changes& changes);

 private:
  void begin(NamedSchedule named);
  void move_to(int64_t epoch);

  std::shared_ptr<optim::Optimizer> optimizer_;
  NamedSchedule named_;
  int64_t epoch_ = 0;
};

}  // namespace ftorch::scheduler
