// The formula behind each row of the header's table of schedules.
#include "scheduler/schedule.hpp"

#include "ftorch/scheduler.h"
#include "scheduler/cycles.hpp"
#include "scheduler/decays.hpp"

namespace ftorch::scheduler {

NamedSchedule make_schedule(int32_t code) {
  switch (code) {
    case FTORCH_SCHEDULER_STEP_LR:
      return {"StepLR", std::make_shared<Step>()};
    case FTORCH_SCHEDULER_MULTI_STEP:
      return {"MultiStepLR", std::make_shared<MultiStep>()};
    case FTORCH_SCHEDULER_CONSTANT:
      return {"ConstantLR", std::make_shared<Constant>()};
    case FTORCH_SCHEDULER_LINEAR:
      return {"LinearLR", std::make_shared<Linear>()};
    case FTORCH_SCHEDULER_EXPONENTIAL:
      return {"ExponentialLR", std::make_shared<Exponential>()};
    case FTORCH_SCHEDULER_POLYNOMIAL:
      return {"PolynomialLR", std::make_shared<Polynomial>()};
    case FTORCH_SCHEDULER_COSINE:
      return {"CosineAnnealingLR", std::make_shared<Cosine>()};
    case FTORCH_SCHEDULER_RESTARTS:
      return {"CosineAnnealingWarmRestarts", std::make_shared<WarmRestarts>()};
    case FTORCH_SCHEDULER_CYCLIC:
      return {"CyclicLR", std::make_shared<Cyclic>()};
    case FTORCH_SCHEDULER_ONE_CYCLE:
      return {"OneCycleLR", std::make_shared<OneCycle>()};
    case FTORCH_SCHEDULER_PLATEAU:
      return {"ReduceLROnPlateau", std::make_shared<Plateau>()};
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown schedule ", code);
}

}  // namespace ftorch::scheduler
