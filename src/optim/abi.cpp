// ABI: optimizers.
#include "core/guard.hpp"
#include "ftorch/optim.h"
#include "model/model.hpp"
#include "optim/optimizer.hpp"

using namespace ftorch;
using optim::Optimizer;

ftorch_status ftorch_optim_create(ftorch_optim* optim, int32_t algorithm,
                                  const ftorch_tensor parameters[], int32_t parameter_count,
                                  const ftorch_option options[], int32_t option_count) {
  return guard(__func__, [&] {
    std::vector<Cell*> cells;
    for (const ftorch_tensor parameter : required(parameters, parameter_count, "parameters")) {
      cells.push_back(&lookup<Cell>(parameter, "parameter", std::ssize(cells)));
    }
    give_handle(optim, std::make_shared<Optimizer>(algorithm, cells,
                                                   required(options, option_count, "options")));
  });
}

ftorch_status ftorch_optim_create_for_model(ftorch_optim* optim, int32_t algorithm,
                                            ftorch_model model, const ftorch_option options[],
                                            int32_t option_count) {
  return guard(__func__, [&] {
    std::vector<Cell*> cells;
    for (const auto& parameter : lookup<Model>(model, "model").parameters()) {
      cells.push_back(&*parameter.cell);
    }
    give_handle(optim, std::make_shared<Optimizer>(algorithm, cells,
                                                   required(options, option_count, "options")));
  });
}

ftorch_status ftorch_optim_step(ftorch_optim optim) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay(
        [optimizer = share(lookup<Optimizer>(optim, "optimizer"))] { optimizer->step(); });
  });
}

ftorch_status ftorch_optim_zero_grad(ftorch_optim optim) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay(
        [optimizer = share(lookup<Optimizer>(optim, "optimizer"))] { optimizer->zero_grad(); });
  });
}

ftorch_status ftorch_optim_get_state(ftorch_tensor* target, ftorch_optim optim,
                                     ftorch_tensor parameter, const char* name) {
  return guard(__func__, [&] {
    store_result(target, /*is_new=*/false, [&](Loans&) {
      return lookup<Optimizer>(optim, "optimizer")
          .state(lookup<Cell>(parameter, "parameter"), &required(name, "name"));
    });
  });
}
