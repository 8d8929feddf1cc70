#include "loss/loss.hpp"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/kl_div.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/nll_loss_nd.h>
#include <ATen/ops/smooth_l1_loss.h>

#include <cmath>
#include <numbers>

#include "graph/plan_cache.hpp"
#include "graph/planned_function.hpp"
#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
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

at::Tensor class_indices(const at::Tensor& input, const at::Tensor& target) {
  FTORCH_REQUIRE(!target.is_floating_point(), "the target must hold class indices, not ",
                 describe(target.scalar_type()));
  const int64_t class_dim = input.dim() == 1 ? 0 : 1;
  const int64_t classes = input.size(class_dim);
  Extents shape(input.sizes().begin(), input.sizes().end());
  shape.erase(shape.begin() + class_dim);
  const bool one_sample = shape.empty() && target.numel() == 1;
  FTORCH_REQUIRE(one_sample || target.sizes() == at::IntArrayRef(shape), "the input has shape ",
                 input.sizes(), ", so class indices must have shape ", at::IntArrayRef(shape),
                 ", not ", target.sizes());
  const at::Tensor indices = target.to(at::kLong).reshape(shape);
  check_extremes(indices.masked_fill(indices.eq(kIgnoredClass), 0),
                 [classes](const at::Scalar& lowest, const at::Scalar& highest) {
                   for (const int64_t index : {lowest.toLong(), highest.toLong()}) {
                     FTORCH_REQUIRE(index >= 0 && index < classes,
                                    "the target holds the class index ", index,
                                    ", but the classes are numbered 0 to ", classes - 1);
                   }
                 });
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

// Factors that are not negative, laid along the leading dimensions of `mold`, and in its kind.
at::Tensor along_leading_dims(at::Tensor factors, const at::Tensor& mold, const char* name) {
  const at::Tensor given = factors;
  while (factors.dim() > mold.dim() && factors.size(-1) == 1) factors = factors.squeeze(-1);
  while (factors.dim() < mold.dim()) factors = factors.unsqueeze(-1);
  FTORCH_REQUIRE(at::is_expandable_to(factors.sizes(), mold.sizes()), "the shape of ", name, ", ",
                 given.sizes(), ", does not match the leading dimensions of ", mold.sizes());
  factors = factors.to(mold.options());
  check_extremes(factors, [name](const at::Scalar& lowest, const at::Scalar&) {
    FTORCH_REQUIRE(lowest.toDouble() >= 0, name, " must be 0 or more, not ", lowest.toDouble());
  });
  return factors;
}

at::Tensor gaussian_nll(const at::Tensor& input, const at::Tensor& target,
                        const LossOptions& options) {
  FTORCH_REQUIRE(options.variance.defined(), "variance must be given");
  FTORCH_REQUIRE(options.eps > 0, "eps must be above 0, not ", options.eps);
  const at::Tensor given = along_leading_dims(options.variance, input, "the variance");
  // As in PyTorch, the gradient passes through the floor.
  const at::Tensor variance = given.add(given.clamp(options.eps).sub(given).detach());
  const at::Tensor loss = variance.log().add(input.sub(target).square().div(variance)).mul(0.5);
  return options.full ? loss.add(std::log(2 * std::numbers::pi) / 2) : loss;
}

at::Tensor reduced(const at::Tensor& loss, int32_t reduction) {
  if (reduction == FTORCH_REDUCE_NONE) return loss;
  return reduction == FTORCH_REDUCE_MEAN ? loss.mean() : loss.sum();
}

// With one of ATen's reductions.
at::Tensor unweighted(int32_t loss, const at::Tensor& input, const at::Tensor& target,
                      const LossOptions& options, int32_t reduction) {
  switch (loss) {
    case FTORCH_LOSS_MSE:
      return squared_error(input, target, reduction);
    case FTORCH_LOSS_CROSS_ENTROPY:
      return at::cross_entropy_loss(input, target, /*weight=*/{}, reduction);
    case FTORCH_LOSS_L1:
      return reduced(input.sub(target).abs(), reduction);
    case FTORCH_LOSS_SMOOTH_L1:
      FTORCH_REQUIRE(options.beta >= 0, "beta must be 0 or more, not ", options.beta);
      if (options.beta == 0) return unweighted(FTORCH_LOSS_L1, input, target, options, reduction);
      return at::smooth_l1_loss(input, target, reduction, options.beta);
    case FTORCH_LOSS_HUBER:
      FTORCH_REQUIRE(options.delta > 0, "delta must be above 0, not ", options.delta);
      return at::huber_loss(input, target, reduction, options.delta);
    case FTORCH_LOSS_BCE_WITH_LOGITS: {
      std::optional<at::Tensor> factors;
      if (options.pos_weight.defined()) factors = options.pos_weight.to(input.options());
      FTORCH_REQUIRE(!factors || at::is_expandable_to(factors->sizes(), input.sizes()),
                     "pos_weight has shape ", factors->sizes(), ", which does not broadcast to ",
                     input.sizes());
      return at::binary_cross_entropy_with_logits(input, target, /*weight=*/{}, factors, reduction);
    }
    case FTORCH_LOSS_NLL:
      return at::nll_loss_nd(input, target, /*weight=*/{}, reduction);
    case FTORCH_LOSS_KL_DIV:
      return at::kl_div(input, target, reduction, options.log_target);
    case FTORCH_LOSS_GAUSSIAN_NLL:
      return reduced(gaussian_nll(input, target, options), reduction);
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown loss ", loss);
}

// `counts` says which terms take part, and is undefined if all do.
at::Tensor weighted(const at::Tensor& terms, const at::Tensor& counts, const LossOptions& options) {
  at::Tensor weights = along_leading_dims(options.weights, terms, "the weights").expand_as(terms);
  const at::Tensor products = terms.mul(weights);
  if (options.reduction == FTORCH_REDUCE_NONE) return products;
  if (options.reduction == FTORCH_REDUCE_SUM) return products.sum();
  const bool by_sample = options.reduction == FTORCH_REDUCE_BATCHMEAN;
  at::Tensor total = (counts.defined() && !by_sample ? weights.mul(counts) : weights).sum();
  if (by_sample && terms.dim() > 1 && terms.numel() > 0)
    total = total.div(terms.numel() / terms.size(0));
  // A batch with no weight has no loss, where 0/0 would spoil every parameter.
  return products.sum().div(total.add(total.eq(0)));
}

}  // namespace

at::Tensor compute_loss(int32_t loss, at::Tensor input, at::Tensor target,
                        const LossOptions& options) {
  const int32_t reduction = options.reduction;
  FTORCH_REQUIRE(reduction >= FTORCH_REDUCE_NONE && reduction <= FTORCH_REDUCE_BATCHMEAN,
                 "unknown reduction ", reduction);
  FTORCH_REQUIRE(input.is_floating_point(), "the input must be real, not ", describe(input));
  const bool has_classes = loss == FTORCH_LOSS_CROSS_ENTROPY || loss == FTORCH_LOSS_NLL;
  FTORCH_REQUIRE(!has_classes || input.dim() > 0,
                 "the input is a scalar, and needs a dimension of classes");
  const bool has_indices = has_classes && (loss == FTORCH_LOSS_NLL || !target.is_floating_point());
  if (has_indices) {
    target = class_indices(input, target);
  } else {
    match_elementwise(input, target);
  }
  if (options.weights.defined()) {
    return weighted(unweighted(loss, input, target, options, FTORCH_REDUCE_NONE),
                    has_indices ? target.ne(kIgnoredClass) : at::Tensor(), options);
  }
  if (reduction != FTORCH_REDUCE_BATCHMEAN)
    return unweighted(loss, input, target, options, reduction);
  const int64_t samples = input.dim() > (has_classes ? 1 : 0) ? input.size(0) : 1;
  return unweighted(loss, input, target, options, FTORCH_REDUCE_SUM).div(samples);
}

at::Tensor compute_penalty(int32_t penalty, at::TensorList parameters) {
  FTORCH_REQUIRE(penalty == FTORCH_PENALTY_L1 || penalty == FTORCH_PENALTY_L2, "unknown penalty ",
                 penalty);
  FTORCH_REQUIRE(!parameters.empty(), "there are no parameters");
  at::Tensor total;
  for (const at::Tensor& parameter : parameters) {
    const at::Tensor part =
        (penalty == FTORCH_PENALTY_L1 ? parameter.abs() : parameter.square()).sum();
    total = total.defined() ? total.add(part) : part;
  }
  return total;
}

}  // namespace ftorch
