// A schedule is a formula for the rate after a number of steps.
#pragma once

#include <memory>
#include <optional>

#include "optim/options.hpp"

namespace ftorch::scheduler {

// One group of parameters, as a schedule sees it.
struct Moment {
  int64_t epoch;  // steps that the schedule has taken
  size_t group;
  // As in PyTorch, many schedules scale the present rate, so that they can be combined.
  double rate;
  double initial_rate;
};

struct Setting {
  double rate;
  std::optional<double> momentum = {};
};

class Schedule {
 public:
  virtual ~Schedule() = default;

  // One whose default is unset must be given, unless complete() fills it in.
  virtual optim::Options options() { return {}; }
  // Fails for options that contradict each other, or the number of groups.
  virtual void complete(size_t /*group_count*/) {}
  virtual bool cycles_momentum() const { return false; }

  virtual Setting at(const Moment& now) const = 0;

  // A schedule that follows a metric has a state. `observe` comes before `at` in each step.
  virtual bool needs_metric() const { return false; }
  virtual void observe(double /*metric*/) {}
  virtual optim::Options state() { return {}; }
};

struct NamedSchedule {
  const char* name;
  std::shared_ptr<Schedule> schedule;
};

// `code` is a row of the header's table of schedules.
NamedSchedule make_schedule(int32_t code);

}  // namespace ftorch::scheduler
