#include "train/budget_schedule.hpp"

#include "ftorch/scheduler.h"

namespace ftorch::train {

BudgetSchedule::BudgetSchedule(optim::Optimizer& optimizer, const Settings& settings,
                               int64_t batches_in_epoch)
    : optimizer_(optimizer), steps_by_batch_(is_choice(settings.schedule, Settings::kOneCycle)) {
  int32_t code = FTORCH_SCHEDULER_PLATEAU;
  std::vector<ftorch_option> options;
  switch (static_cast<Settings::Schedule>(settings.schedule)) {
    case Settings::kNone:
      return;
    case Settings::kStep:
      code = FTORCH_SCHEDULER_STEP_LR;
      options = {{"step_size", std::max(1.0, std::floor(settings.epochs / 3))}};
      break;
    case Settings::kCosine:
      code = FTORCH_SCHEDULER_COSINE;
      options = {{"T_max", settings.epochs}};
      break;
    case Settings::kOneCycle:
      code = FTORCH_SCHEDULER_ONE_CYCLE;
      options = {{"total_steps", settings.epochs * static_cast<double>(batches_in_epoch)},
                 {"cycle_momentum", optimizer.group(0).cycled_momentum() ? 1.0 : 0.0}};
      for (size_t index = 0; index < optimizer.group_count(); ++index) {
        options.push_back({"max_lr", optimizer.group(index).learning_rate});
      }
      break;
    case Settings::kPlateau:
      if (is_set(settings.patience)) options = {{"patience", std::floor(settings.patience / 2)}};
  }
  for (size_t index = 0; index < optimizer.group_count(); ++index) {
    original_.push_back(optimizer.group(index).clone());
    // Start from the present rate, whatever another scheduler began with.
    optimizer.group(index).initial_learning_rate = optim::kUnset;
  }
  scheduler_ = std::make_shared<scheduler::Scheduler>(optimizer, code, options);
}

BudgetSchedule::~BudgetSchedule() {
  for (size_t index = 0; index < original_.size(); ++index) {
    optim::Hyperparameters &group = optimizer_.group(index), &original = *original_[index];
    group.learning_rate = original.learning_rate;
    group.initial_learning_rate = original.initial_learning_rate;
    if (group.cycled_momentum()) *group.cycled_momentum() = *original.cycled_momentum();
  }
}

void BudgetSchedule::after_batch() const {
  if (steps_by_batch_) scheduler_->step();
}

void BudgetSchedule::after_epoch(double monitored_loss) const {
  if (scheduler_ && !steps_by_batch_) scheduler_->step(monitored_loss);
}

}  // namespace ftorch::train
