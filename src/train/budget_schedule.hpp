// A schedule that is laid out over a fit's epochs, and that lasts only as long as the fit.
#pragma once

#include "scheduler/scheduler.hpp"
#include "train/settings.hpp"

namespace ftorch::train {

class BudgetSchedule {
 public:
  BudgetSchedule(optim::Optimizer& optimizer, const Settings& settings, int64_t batches_in_epoch);
  BudgetSchedule(const BudgetSchedule&) = delete;
  BudgetSchedule& operator=(const BudgetSchedule&) = delete;
  // Gives the optimizer its own rates and momenta back.
  ~BudgetSchedule();

  // Null if there is none.
  scheduler::Scheduler* scheduler() const { return scheduler_.get(); }
  void after_batch() const;
  void after_epoch(double monitored_loss) const;

 private:
  optim::Optimizer& optimizer_;
  std::vector<std::unique_ptr<optim::Hyperparameters>> original_;
  std::shared_ptr<scheduler::Scheduler> scheduler_;
  bool steps_by_batch_;
};

}  // namespace ftorch::train
