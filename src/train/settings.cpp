#include "train/settings.hpp"

#include "ftorch/loss.h"

namespace ftorch::train {

using namespace optim;

Settings::Settings(std::span<const ftorch_option> given) {
  set_options(common() + Options{{"progress", progress, Choices{"auto", "bar", "lines", "none"}}},
              given);
  FTORCH_REQUIRE(is_set(epochs), "epochs must be given");
  FTORCH_REQUIRE(!is_set(beta) || is_choice(loss, FTORCH_LOSS_SMOOTH_L1),
                 "beta is only for the loss smooth_l1");
  FTORCH_REQUIRE(!is_set(delta) || is_choice(loss, FTORCH_LOSS_HUBER),
                 "delta is only for the loss huber");
  if (!is_set(restore_best)) restore_best = is_set(patience);
}

Options Settings::common() {
  return lasting() + Options{{"epochs", epochs, kPositiveCount},
                             {"restore_best", restore_best, kFlag},
                             {"checkpoint_every", checkpoint_every, kPositiveCount},
                             {"resume", resume, kFlag},
                             {"time_limit", time_limit, kNonNegative}};
}

Options Settings::lasting() {
  return {{"batch_size", batch_size, kPositiveCount},
          {"loss", loss,  // in the order of the header's table
           Choices{"mse", "cross_entropy", "l1", "smooth_l1", "huber", "bce_with_logits", "nll",
                   "kl_div", "gaussian_nll"}},
          {"beta", beta, kNonNegative},
          {"delta", delta, kPositive},
          {"shuffle", shuffle, kFlag},
          {"seed", seed, kCount},
          {"drop_last", drop_last, kFlag},
          {"l1_penalty", l1_penalty, kNonNegative},
          {"clip_norm", clip_norm, kPositive},
          {"clip_value", clip_value, kPositive},
          {"schedule", schedule, Choices{"none", "step", "cosine", "one_cycle", "plateau"}},
          {"patience", patience, kPositiveCount},
          {"min_delta", min_delta, kNonNegative}};
}

}  // namespace ftorch::train
