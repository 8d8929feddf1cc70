#include "train/batch_runner.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include "core/guard.hpp"
#include "ftorch/autograd.h"
#include "loss/loss.hpp"
#include "samples/rows.hpp"
#include "tensor/describe.hpp"

namespace ftorch::train {
namespace {

constexpr const char* kCaller = "ftorch_model_fit";

void check(ftorch_status status) {
  if (status != FTORCH_OK) throw Error(status, ftorch_error_cause());
}

const Cell& cell_of(ftorch_tensor tensor) {
  return lookup<Cell>(tensor, "tensor");
}

template <class Compute>
void store(ftorch_tensor& target, Compute compute) {
  check(replayable_guard(kCaller, [&] { store_result(&target, /*is_new=*/true, compute); }));
}

double number_in(const at::Tensor& loss) {
  if (loss.is_cpu() && loss.dtype() == at::kFloat) return *loss.const_data_ptr<float>();
  if (loss.is_cpu() && loss.dtype() == at::kDouble) return *loss.const_data_ptr<double>();
  return loss.item<double>();
}

}  // namespace

BatchRunner::BatchRunner(const Problem& problem, const Dataset& data, int64_t size, Work work)
    : problem_(problem), data_(data), work_(work) {
  for (const at::Tensor& field : data.fields) {
    std::vector<int64_t> shape = field.sizes().vec();
    shape[0] = size;
    batch_.push_back(at::empty(shape, field.options()));
    fields_.add(std::make_shared<Cell>(batch_.back()));
  }
  results_.emplace_back();
  results_.add(std::make_shared<Cell>(at::ones({}, batch_[0].options().dtype(at::kDouble))));
}

double BatchRunner::run(std::span<const int64_t> positions, double share) {
  for (size_t i = 0; i < batch_.size(); ++i) gather_rows(data_.fields[i], positions, batch_[i]);
  if (work_ == Work::kAccumulate) cell_of(results_[kShare]).variable().fill_(share);
  if (problem_.callbacks.objective) {
    body();  // a replay would miss whatever changes in the user's code
  } else {
    bool replayed = false;
    check(ftorch_graph_begin(&graph_, &replayed));
    try {
      if (!replayed) body();
    } catch (...) {
      ftorch_graph_cancel(graph_);
      throw;
    }
    check(ftorch_graph_end(graph_));
  }
  return number_in(cell_of(results_[kLoss]).variable());
}

std::string BatchRunner::path() const {
  if (problem_.callbacks.objective) return "eager (the objective is the user's code)";
  const char* path = nullptr;
  check(ftorch_graph_path(graph_, &path));
  return path;
}

void BatchRunner::body() {
  const bool is_training = work_ != Work::kEvaluate;
  if (work_ == Work::kStep) check(ftorch_optim_zero_grad(problem_.optimizer));
  const ftorch_tensor* results = nullptr;
  int32_t count = 0;
  check(ftorch_model_call(problem_.model, fields_.data(), static_cast<int32_t>(data_.input_count),
                          is_training, &results, &count));
  Handles outputs;
  outputs.assign(results, results + count);
  if (problem_.callbacks.objective) {
    call_objective(outputs);
  } else {
    store(results_[kLoss], [&](Loans& loans) { return named_loss(outputs, loans); });
  }
  if (!is_training) return;
  if (!problem_.penalized.empty()) add_penalty();
  if (work_ == Work::kAccumulate) {
    return check(ftorch_tensor_backward_with(results_[kLoss], results_[kShare], false));
  }
  check(ftorch_tensor_backward(results_[kLoss], false));
  update(problem_);
}

at::Tensor BatchRunner::named_loss(const Handles& outputs, Loans& loans) const {
  const Settings& settings = problem_.settings;
  const int32_t loss = is_set(settings.loss) ? static_cast<int32_t>(settings.loss) : 0;
  static_assert(FTORCH_LOSS_MSE == 0);
  const bool has_variance = loss == FTORCH_LOSS_GAUSSIAN_NLL;
  FTORCH_REQUIRE(outputs.size() == 1U + has_variance, "the model returns ",
                 counted(outputs.size(), "tensor"), ", but the loss takes ",
                 has_variance ? "a mean and a variance" : "one; give an objective");
  LossOptions options;
  if (loss == FTORCH_LOSS_KL_DIV) options.reduction = FTORCH_REDUCE_BATCHMEAN;
  if (is_set(settings.beta)) options.beta = settings.beta;
  if (is_set(settings.delta)) options.delta = settings.delta;
  if (has_variance) options.variance = cell_of(outputs[1]).read(loans);
  if (data_.has_weights) options.weights = cell_of(fields_.back()).read(loans);
  const at::Tensor prediction = cell_of(outputs[0]).read(loans);
  at::Tensor target = cell_of(fields_[data_.input_count]).read(loans);
  const bool has_indices =
      !target.is_floating_point() && (loss == FTORCH_LOSS_CROSS_ENTROPY || loss == FTORCH_LOSS_NLL);
  if (!has_indices && same_ignoring_unit_dims(target.sizes(), prediction.sizes())) {
    target = target.view(prediction.sizes());
  }
  return compute_loss(loss, prediction, target, options);
}

void BatchRunner::call_objective(Handles& outputs) {
  // Copies, which the user may keep or store into.
  Handles given;
  for (ftorch_tensor field : fields_) check(ftorch_tensor_assign(&given.emplace_back(), field));
  ftorch_batch batch{};
  batch.inputs = given.data();
  batch.input_count = static_cast<int32_t>(data_.input_count);
  batch.outputs = outputs.data();
  batch.output_count = static_cast<int32_t>(outputs.size());
  if (data_.has_targets) batch.targets = given[data_.input_count];
  if (data_.has_weights) batch.weights = given.back();
  batch.is_training = work_ != Work::kEvaluate;
  problem_.callbacks.objective(problem_.callbacks.context, &batch);
  given.push_back(batch.loss);  // handles that the objective has released are stale, and ignored
  batch.error[sizeof batch.error - 1] = '\0';
  if (batch.error[0]) fail(FTORCH_TORCH_ERROR, "the objective failed: ", std::string(batch.error));
  store(results_[kLoss], [&](Loans& loans) {
    const at::Tensor loss = lookup<Cell>(batch.loss, "objective's loss").read(loans);
    FTORCH_REQUIRE(loss.numel() == 1, "the objective's loss must be one number, but it is ",
                   describe(loss));
    return loss.reshape({}).clone();
  });
}

void BatchRunner::add_penalty() {
  store(results_[kLoss], [&](Loans& loans) {
    Tensors parameters;
    for (const auto& cell : problem_.penalized) parameters.push_back(cell->read(loans));
    return cell_of(results_[kLoss])
        .read(loans)
        .add(compute_penalty(FTORCH_PENALTY_L1, parameters).mul(problem_.settings.l1_penalty));
  });
}

void BatchRunner::step_without_samples(const Problem& problem) {
  check(ftorch_optim_zero_grad(problem.optimizer));
  update(problem);
}

void BatchRunner::update(const Problem& problem) {
  const Settings& settings = problem.settings;
  ftorch_optim optimizer = problem.optimizer;
  if (is_set(settings.clip_value)) {
    check(ftorch_optim_clip_grad_value(optimizer, settings.clip_value));
  }
  if (is_set(settings.clip_norm)) {
    check(ftorch_optim_clip_grad_norm(optimizer, settings.clip_norm, nullptr, nullptr));
  }
  check(ftorch_optim_step(optimizer));
}

}  // namespace ftorch::train
