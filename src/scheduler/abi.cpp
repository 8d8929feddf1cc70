// ABI: schedules.
#include "core/guard.hpp"
#include "ftorch/scheduler.h"
#include "scheduler/scheduler.hpp"

using namespace ftorch;
using scheduler::Scheduler;

namespace {

template <class... Arguments>
void create(ftorch_scheduler* handle, ftorch_optim optim, const Arguments&... arguments) {
  required(handle, "the new handle's address");
  give_handle(handle, std::make_shared<Scheduler>(lookup<optim::Optimizer>(optim, "optimizer"),
                                                  arguments...));
}

}  // namespace

ftorch_status ftorch_scheduler_create(ftorch_scheduler* scheduler, int32_t schedule,
                                      ftorch_optim optim, const ftorch_option options[],
                                      int32_t option_count) {
  return guard(__func__, [&] {
    create(scheduler, optim, schedule, required(options, option_count, "options"));
  });
}

ftorch_status ftorch_scheduler_create_lambda(ftorch_scheduler* scheduler, ftorch_optim optim,
                                             ftorch_rate_function lr_lambda, void* context) {
  return guard(__func__, [&] {
    required(lr_lambda, "lr_lambda");
    create(scheduler, optim, [=](int64_t step) {
      double factor = optim::kUnset;
      FTORCH_REQUIRE(lr_lambda(context, step, &factor) == 0, "lr_lambda failed at step ", step);
      return factor;
    });
  });
}

ftorch_status ftorch_scheduler_create_sequential(ftorch_scheduler* scheduler, ftorch_optim optim,
                                                 const ftorch_scheduler schedulers[],
                                                 int32_t scheduler_count,
                                                 const int32_t milestones[],
                                                 int32_t milestone_count) {
  return guard(__func__, [&] {
    std::vector<const Scheduler*> parts;
    for (const ftorch_scheduler part : required(schedulers, scheduler_count, "schedulers")) {
      parts.push_back(&lookup<Scheduler>(part, "scheduler", std::ssize(parts)));
    }
    create(scheduler, optim, parts, required(milestones, milestone_count, "milestones"));
  });
}

ftorch_status ftorch_scheduler_step(ftorch_scheduler scheduler, const double* optional_metric) {
  if (optional_metric) {
    return guard(__func__,
                 [&] { lookup<Scheduler>(scheduler, "scheduler").step(*optional_metric); });
  }
  return replayable_guard(__func__, [&] {
    repeat_on_replay(
        [shared = share(lookup<Scheduler>(scheduler, "scheduler"))] { shared->step(); });
  });
}

ftorch_status ftorch_scheduler_last_epoch(ftorch_scheduler scheduler, int64_t* count) {
  return guard(__func__, [&] {
    required(count, "count") = lookup<Scheduler>(scheduler, "scheduler").last_epoch();
  });
}
