// ABI: losses.
#include "core/guard.hpp"
#include "loss/loss.hpp"
#include "operations/operands.hpp"

using namespace ftorch;

namespace {

LossOptions read_options(int32_t loss, Operands& in) {
  const auto if_given = [](const Operand& given) {
    return given.is_given() ? given.tensor() : at::Tensor();
  };
  LossOptions options;
  if (const Operand reduction = in(2, "the reduction"); reduction.is_given()) {
    options.reduction = reduction.number().toInt();
  }
  options.weights = if_given(in(3, "weights"));
  switch (loss) {
    case FTORCH_LOSS_SMOOTH_L1:
      options.beta = in(4, "beta").real_or(options.beta);
      break;
    case FTORCH_LOSS_HUBER:
      options.delta = in(4, "delta").real_or(options.delta);
      break;
    case FTORCH_LOSS_BCE_WITH_LOGITS:
      options.pos_weight = if_given(in(4, "pos_weight"));
      break;
    case FTORCH_LOSS_KL_DIV:
      options.log_target = in(4, "log_target").flag_or(options.log_target);
      break;
    case FTORCH_LOSS_GAUSSIAN_NLL:
      options.variance = if_given(in(4, "variance"));
      options.full = in(5, "full").flag_or(options.full);
      options.eps = in(6, "eps").real_or(options.eps);
  }
  return options;
}

ftorch_status apply(const char* function, ftorch_tensor* target, int32_t loss,
                    const ftorch_operand operands[], int32_t count) {
  return replayable_guard(function, [&] {
    store_from_operands(target, operands, count, /*base=*/0, [&](Operands& in) {
      at::Tensor input = in(0, "input").tensor(), goal = in(1, "target").tensor();
      return compute_loss(loss, std::move(input), std::move(goal), read_options(loss, in));
    });
  });
}

}  // namespace

ftorch_status ftorch_loss_apply(ftorch_tensor* target, int32_t loss,
                                const ftorch_operand operands[], int32_t count) {
  return apply(__func__, target, loss, operands, count);
}

ftorch_status ftorch_loss_compute(ftorch_tensor* target, int32_t loss, ftorch_tensor input,
                                  ftorch_tensor expected, const int32_t* optional_reduction) {
  ftorch_operand operands[] = {to_operand(input), to_operand(expected), {}};
  if (optional_reduction)
    operands[2] = {FTORCH_OPERAND_NUMBER, nullptr, {true, *optional_reduction, 0}, {}};
  return apply(__func__, target, loss, operands, 3);
}

ftorch_status ftorch_loss_penalty(ftorch_tensor* target, int32_t penalty,
                                  const ftorch_tensor parameters[], int32_t count) {
  return replayable_guard(__func__, [&] {
    store_result(target, /*is_new=*/true, [&](Loans& loans) {
      return compute_penalty(penalty, read_all(parameters, count, "parameter", loans));
    });
  });
}
