// ABI: the formulas behind the header's table of losses.
#include "ftorch/loss.h"

#include <ATen/ops/aminmax.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/mse_loss.h>

#include "core/guard.hpp"
#include "graph/plan_cache.hpp"
#include "graph/planned_function.hpp"
#include "tensor/cell.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

static_assert(int{FTORCH_REDUCE_NONE} == at::Reduction::None &&
              int{FTORCH_REDUCE_MEAN} == at::Reduction::Mean &&
              int{FTORCH_REDUCE_SUM} == at::Reduction::Sum);

// libtorch would broadcast different shapes, and fail on different kinds only in backward.
void match_elementwise(at::Tensor& input, at::Tensor& target) {
  FTORCH_REQUIRE(input.sizes() == target.sizes(), "the input has shape ", input.sizes(),
                 ", but the target has shape ", target.sizes());
  if (input.scalar_type() == target.scalar_type()) return;
  const at::ScalarType kind = c10::promoteTypes(input.scalar_type(), target.scalar_type());
  input = input.to(kind);
  target = target.to(kind);
}

// Checked here because a GPU would stop on an assertion that ends its whole context.
at::Tensor class_indices(const at::Tensor& input, const at::Tensor& target) {
  const int64_t class_dim = input.dim() == 1 ? 0 : 1;
  const int64_t classes = input.size(class_dim);
  Extents shape(input.sizes().begin(), input.sizes().end());
  shape.erase(shape.begin() + class_dim);
  const bool one_sample = shape.empty() && target.numel() == 1;
  FTORCH_REQUIRE(one_sample || target.sizes() == at::IntArrayRef(shape), "the input has shape ",
                 input.sizes(), ", so class indices must have shape ", at::IntArrayRef(shape),
                 ", not ", target.sizes());
  const at::Tensor indices = target.to(at::kLong).reshape(shape);
  // A replay cannot branch on values, and is on the CPU, where libtorch's own check is safe.
  if (indices.numel() == 0 || (CallRecorder::current && indices.is_cpu())) return indices;
  constexpr int64_t kIgnored = -100;  // as in PyTorch
  const auto [lowest, highest] = at::aminmax(indices.masked_fill(indices.eq(kIgnored), 0));
  for (const auto index : {lowest.item<int64_t>(), highest.item<int64_t>()}) {
    FTORCH_REQUIRE(index >= 0 && index < classes, "the target holds the class index ", index,
                   ", but the classes are numbered 0 to ", classes - 1);
  }
  return indices;
}

// Small losses are nearly all overhead, so they run as plans of operations that have kernels.
at::Tensor squared_error(const at::Tensor& input, const at::Tensor& target, int32_t reduction) {
  constexpr int64_t kMostPlannedElements = 1 << 13;
  const auto formula = [reduction](at::TensorList operands) {
    const at::Tensor difference = operands[0].sub(operands[1]);
    at::Tensor loss = difference.mul(difference);
    if (reduction != FTORCH_REDUCE_NONE) loss = loss.sum();
    return std::vector{reduction == FTORCH_REDUCE_MEAN ? loss.div(difference.numel()) : loss};
  };
  if (CallRecorder::current) return formula({input, target})[0];
  if (input.numel() > kMostPlannedElements) return at::mse_loss(input, target, reduction);
  static graph::PlanCache& plans = *new graph::PlanCache;  // libtorch may be gone at exit
  const auto results = plans.run({input, target}, reduction, [&](const auto& examples) {
    return std::make_shared<graph::PlannedFunction>(formula, examples, at::TensorList());
  });
  return results ? results->front() : at::mse_loss(input, target, reduction);
}

at::Tensor compute(int32_t loss, at::Tensor input, at::Tensor target, int32_t reduction) {
  switch (loss) {
    case FTORCH_LOSS_MSE:
      match_elementwise(input, target);
      return squared_error(input, target, reduction);
    case FTORCH_LOSS_CROSS_ENTROPY:
      FTORCH_REQUIRE(input.dim() > 0, "the input is a scalar, and needs a dimension of classes");
      if (target.is_floating_point()) {
        match_elementwise(input, target);
      } else {
        target = class_indices(input, target);
      }
      return at::cross_entropy_loss(input, target, /*weight=*/{}, reduction);
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown loss ", loss);
}

}  // namespace

ftorch_status ftorch_loss_compute(ftorch_tensor* target, int32_t loss, ftorch_tensor input,
                                  ftorch_tensor expected, const int32_t* optional_reduction) {
  return replayable_guard(__func__, [&] {
    const Cell& prediction = lookup<Cell>(input, "input");
    const Cell& goal = lookup<Cell>(expected, "target");
    const int32_t reduction = optional_reduction ? *optional_reduction : FTORCH_REDUCE_MEAN;
    FTORCH_REQUIRE(reduction >= FTORCH_REDUCE_NONE && reduction <= FTORCH_REDUCE_SUM,
                   "unknown reduction ", reduction);
    FTORCH_REQUIRE(prediction.variable().is_floating_point(), "the input must be real, not ",
                   describe(prediction.variable()));
    store_result(target, /*is_new=*/true, [&](Loans& loans) {
      return compute(loss, prediction.read(loans), goal.read(loans), reduction);
    });
  });
}
