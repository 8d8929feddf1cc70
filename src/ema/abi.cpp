// ABI: moving averages of weights.
#include "core/guard.hpp"
#include "ema/ema.hpp"
#include "ftorch/ema.h"

using namespace ftorch;

ftorch_status ftorch_ema_create(ftorch_ema* ema, ftorch_tree tree, const double* optional_decay) {
  return guard(__func__, [&] {
    give_handle(ema, std::make_shared<Ema>(lookup<Tree>(tree, "tree").leaves(),
                                           optional_decay ? *optional_decay : Ema::kDefaultDecay));
  });
}

ftorch_status ftorch_ema_update(ftorch_ema ema) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay([shared = share(lookup<Ema>(ema, "moving average"))] { shared->update(); });
  });
}

ftorch_status ftorch_ema_swap(ftorch_ema ema) {
  return guard(__func__, [&] { lookup<Ema>(ema, "moving average").swap(); });
}

ftorch_status ftorch_ema_get(ftorch_tensor* target, ftorch_ema ema, ftorch_tensor parameter) {
  return guard(__func__, [&] {
    store_result(target, /*is_new=*/false, [&](Loans&) {
      return lookup<Ema>(ema, "moving average").average(lookup<Cell>(parameter, "parameter"));
    });
  });
}
