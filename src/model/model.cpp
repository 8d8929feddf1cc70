#include "model/model.hpp"

#include <ATen/Context.h>
#include <c10/core/GradMode.h>
#include <c10/util/hash.h>

#include <algorithm>

#include "graph/interceptor.hpp"
#include "graph/planned_function.hpp"
#include "model/rerun.hpp"
#include "tensor/describe.hpp"
#include "tensor/recording.hpp"

namespace ftorch {
namespace {

size_t add_to_signature(size_t signature, const at::Tensor& tensor) {
  if (!tensor.defined()) return c10::hash_combine(signature, 0);
  for (const int64_t extent : tensor.sizes()) signature = c10::hash_combine(signature, extent);
  return c10::hash_combine(signature, ~static_cast<size_t>(tensor.scalar_type()));
}

std::string describe_all(std::span<const Cell* const> cells) {
  std::vector<std::string> descriptions;
  for (const Cell* cell : cells) descriptions.push_back(describe(cell->variable()));
  return c10::Join("; ", descriptions);
}

}  // namespace

void Model::forward(std::span<const Cell* const> inputs, std::span<Target> targets,
                    bool requires_grad, const char* method) {
  const c10::AutoGradMode grad_mode(requires_grad && c10::GradMode::is_enabled());
  size_t signature = targets.size();
  for (const Target& target : targets) signature = add_to_signature(signature, target->variable());
  run_or_undo(inputs, method, signature, [&](Tensors& results) {
    FTORCH_REQUIRE(results.size() == targets.size(), "the model returns ",
                   counted(results.size(), "tensor"), ", but was given ",
                   counted(targets.size(), "output"));
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = targets[i]->prepare_store(std::move(results[i]), /*is_new=*/false);
    }
    for (size_t i = 0; i < results.size(); ++i) targets[i]->commit_store(std::move(results[i]));
  });
}

std::vector<std::shared_ptr<Cell>> Model::call(std::span<const Cell* const> inputs,
                                               bool requires_grad, const char* method) {
  const c10::AutoGradMode grad_mode(requires_grad && c10::GradMode::is_enabled());
  std::vector<std::shared_ptr<Cell>> cells;
  run_or_undo(inputs, method, /*signature=*/0, [&](Tensors& results) {
    for (at::Tensor& result : results) {
      cells.emplace_back(std::make_shared<Cell>())->store(std::move(result), /*is_new=*/false);
    }
  });
  return cells;
}

at::Tensor Model::adapt(const at::Tensor& data) const {
  const at::ScalarType given = data.scalar_type();
  return data.to(device_, data.is_floating_point() ? kind().value_or(given) : given);
}

Tensors Model::run(Tensors inputs, Loans& loans, const char* method) {
  if (method && std::string_view(method) != "forward") {
    refuse_replay("calls a method other than forward");
    return run_method(method, std::move(inputs));
  }
  if (Recording* recording = Recording::current()) {
    return run_in_recording(*recording, std::move(inputs), loans);
  }
  Tensors arguments;
  arguments.reserve(inputs.size() + parameters_.size());
  arguments = inputs;
  for (const auto& [name, cell] : parameters_) arguments.push_back(cell->variable());
  auto results = plans_.run(std::move(arguments), is_training(), [&](const Tensors& examples) {
    auto [function, constants] = recordable(inputs.size());
    return std::make_shared<graph::PlannedFunction>(std::move(function), examples, constants);
  });
  return results ? std::move(*results) : run_eagerly(std::move(inputs));
}

Tensors Model::run_in_recording(Recording& recording, Tensors inputs, Loans& loans) {
  graph::Recordable forward;
  try {
    forward = recordable(inputs.size());
  } catch (const graph::Unplannable& reason) {
    recording.refuse(reason.what());
    return run_eagerly(std::move(inputs));
  }
  for (const auto& [name, cell] : parameters_) inputs.push_back(cell->read(loans));
  recording.add_constants(forward.constants);
  recording.require([this, mode = is_training_, revision = revision_] {
    return is_training_ == mode && revision_ == revision;
  });
  return forward.function(inputs);
}

void Model::run_or_undo(std::span<const Cell* const> inputs, const char* method, size_t signature,
                        c10::function_ref<void(Tensors&)> accept) {
  for (const Cell* input : inputs) signature = add_to_signature(signature, input->variable());
  // Shapes and kinds that worked last time will work again, so a steady loop copies nothing.
  SavedBuffers saved;
  std::optional<at::Generator> random_state;
  const auto generator = [&] { return at::globalContext().defaultGenerator(device_); };
  const bool is_untried = method || (is_training() && signature != last_good_signature_);
  const auto keep_buffers = [&](SavedBuffers& into) {
    if (Recording* recording = Recording::current()) recording->add_constants(buffers());
    for (const at::Tensor& buffer : buffers()) into.keep(buffer);
  };
  if (Rerun::current && is_training()) keep_buffers(Rerun::current->saved);
  if (is_untried) {
    random_state = generator().clone();
    keep_buffers(saved);
  }
  try {
    Tensors results = Loans::during([&](Loans& loans) {
      Tensors values;
      for (const Cell* input : inputs) values.push_back(input->read(loans));
      try {
        return run(std::move(values), loans, method);
      } catch (const std::exception& exception) {
        const Error error = explain(exception);
        fail(error.status(), error.what(), " (model inputs: ", describe_all(inputs), ")");
      }
    });
    accept(results);
  } catch (...) {
    saved.restore();
    if (random_state) generator().set_state(random_state->get_state());
    throw;
  }
  if (is_untried && !method) last_good_signature_ = signature;
}

}  // namespace ftorch
