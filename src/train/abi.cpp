// ABI: training and prediction in one call.
#include "core/guard.hpp"
#include "ftorch/loss.h"
#include "ftorch/train.h"
#include "optim/optimizer.hpp"
#include "samples/rows.hpp"
#include "tensor/describe.hpp"
#include "train/fit.hpp"
#include "train/predict.hpp"
#include "train/team.hpp"

using namespace ftorch;
using namespace train;

namespace {

constexpr int64_t kPredictionBatch = 256;

std::string path_in(const Operand& operand) {
  if (!operand.is_given()) return "";
  const std::string path(operand.text());
  FTORCH_REQUIRE(!path.empty() && path.find('\0') == path.npos, operand.name(), " is no path");
  return path;
}

// By default, the trainable weights of two or more dimensions, which leaves out biases.
std::vector<std::shared_ptr<Cell>> penalized(const Model& model, const ftorch_operand* chosen,
                                             const Operand& operand) {
  std::vector<std::shared_ptr<Cell>> cells;
  if (!operand.is_given()) {
    for (const auto& [name, cell] : model.parameters()) {
      if (cell->variable().requires_grad() && cell->variable().dim() > 1) {
        cells.push_back(share(*cell));
      }
    }
  } else if (operand.form() == FTORCH_OPERAND_TENSOR) {
    cells.push_back(share(lookup<Cell>(chosen->tensor, operand.name())));
  } else {
    FTORCH_REQUIRE(operand.form() == FTORCH_OPERAND_TENSORS, operand.name(), " must be tensors");
    const at::Tensor handles = HostArray(chosen->array).read(at::kCPU);
    FTORCH_REQUIRE(handles.dtype() == at::kLong, operand.name(), " must be tensors");
    for (const int64_t handle : std::span(handles.const_data_ptr<int64_t>(), handles.numel())) {
      cells.push_back(share(
          lookup<Cell>(reinterpret_cast<void*>(handle), "penalized parameter", std::ssize(cells))));
    }
  }
  FTORCH_REQUIRE(!cells.empty(), "there is no parameter for l1_penalty to act on");
  return cells;
}

History fit_operands(Problem& problem, const ftorch_operand given[], Operands& in,
                     bool samples_last) {
  const Settings& settings = problem.settings;
  const Model& model = lookup<Model>(problem.model, "model");
  const bool has_objective = problem.callbacks.objective != nullptr;
  const bool has_classes = is_choice(settings.loss, FTORCH_LOSS_CROSS_ENTROPY) ||
                           is_choice(settings.loss, FTORCH_LOSS_NLL);
  FTORCH_REQUIRE(!has_objective || !is_set(settings.loss), "give a loss or an objective, not both");
  const Dataset training(in(0, "inputs"), in(1, "targets"), in(2, "weights"), samples_last, model,
                         has_classes);
  FTORCH_REQUIRE(has_objective || training.has_targets, "targets must be given");
  std::optional<Dataset> validation;
  const Operand inputs = in(3, "validation_inputs"), targets = in(4, "validation_targets"),
                weights = in(5, "validation_weights"), chosen = in(6, "l1_parameters");
  if (inputs.is_given() || targets.is_given() || weights.is_given()) {
    validation.emplace(inputs, targets, weights, samples_last, model, has_classes);
    FTORCH_REQUIRE(validation->has_targets == training.has_targets,
                   "give validation_targets if there are targets, and only then");
  }
  FTORCH_REQUIRE(!chosen.is_given() || settings.l1_penalty > 0, "l1_parameters needs l1_penalty");
  if (settings.l1_penalty > 0) {
    problem.penalized = penalized(model, chosen.is_given() ? &given[6] : nullptr, chosen);
  }
  const Files files{path_in(in(7, "checkpoint")), path_in(in(8, "log_file"))};
  FTORCH_REQUIRE(
      !files.checkpoint.empty() || (!is_set(settings.checkpoint_every) && settings.resume != 1),
      "resume and checkpoint_every need a checkpoint");
  return fit(problem, training, validation ? &*validation : nullptr, files);
}

// Calls accept(results, operands).
template <class Accept>
void predict_operands(ftorch_model model, const ftorch_operand operands[], int32_t count,
                      bool samples_last, Accept accept) {
  Loans::during([&](Loans& loans) {
    Operands in(required(operands, count, "operands"), 0, loans);
    const Operand batch_size = in(1, "batch_size");
    accept(predict(lookup<Model>(model, "model"), read_inputs(in(0, "inputs"), samples_last),
                   batch_size.is_given() ? batch_size.integer() : kPredictionBatch),
           in);
    return true;
  });
}

}  // namespace

ftorch_status ftorch_model_fit(ftorch_model model, ftorch_optim optim,
                               const ftorch_operand operands[], int32_t count, bool samples_last,
                               const ftorch_option options[], int32_t option_count,
                               const ftorch_fit_callbacks* callbacks, ftorch_fit_history* history) {
  return guard(__func__, [&] {
    thread_local History lent;
    Team::share_failure(lookup<optim::Optimizer>(optim, "optimizer"), [&] {
      const Settings settings(required(options, option_count, "options"));
      Problem problem{model, optim, settings, {}, callbacks ? *callbacks : ftorch_fit_callbacks{}};
      required(history, "history");
      lent = Loans::during([&](Loans& loans) {
        Operands in(required(operands, count, "operands"), 0, loans);
        return fit_operands(problem, operands, in, samples_last);
      });
    });
    *history = {lent.epochs(),
                lent.loss.data(),
                lent.validation_loss.empty() ? nullptr : lent.validation_loss.data(),
                lent.learning_rate.data(),
                lent.best_epoch,
                lent.best_loss,
                lent.stop_reason.c_str(),
                lent.path.c_str()};
  });
}

ftorch_status ftorch_model_predict(ftorch_model model, const ftorch_operand operands[],
                                   int32_t count, bool samples_last, ftorch_tensor targets[],
                                   int32_t target_count) {
  return guard(__func__, [&] {
    predict_operands(model, operands, count, samples_last, [&](Tensors results, Operands& in) {
      const auto handles = required(targets, target_count, "targets");
      FTORCH_REQUIRE(results.size() == std::max<size_t>(handles.size(), 1), "the model returns ",
                     counted(results.size(), "tensor"), ", but was given ",
                     counted(std::max<size_t>(handles.size(), 1), "output"));
      if (!handles.empty()) return store_results(handles, std::move(results), /*are_new=*/true);
      const HostArray array = sample_array(in(2, "outputs"), samples_last);
      array.write(conform(results[0], array.shape(), array.kind(), at::kCPU, "the result",
                          "the array, with its samples first,"));
    });
  });
}

ftorch_status ftorch_model_predict_new(ftorch_model model, const ftorch_operand operands[],
                                       int32_t count, bool samples_last,
                                       const ftorch_tensor** results, int32_t* result_count) {
  return guard(__func__, [&] {
    required(results, "results");
    required(result_count, "result_count");
    predict_operands(model, operands, count, samples_last, [&](Tensors values, Operands&) {
      thread_local std::vector<ftorch_tensor> lent;
      lent.assign(values.size(), nullptr);
      store_results(lent, std::move(values), /*are_new=*/true);
      *results = lent.data();
      *result_count = static_cast<int32_t>(lent.size());
    });
  });
}
