// ABI: models.
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "ftorch/model.h"
#include "model/model.hpp"
#include "model/script_model.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

c10::SmallVector<const Cell*, 4> input_cells(const ftorch_tensor inputs[], int32_t count) {
  c10::SmallVector<const Cell*, 4> cells;
  for (const ftorch_tensor input : required(inputs, count, "inputs")) {
    cells.push_back(&lookup<Cell>(input, "input", std::ssize(cells)));
  }
  return cells;
}

}  // namespace

ftorch_status ftorch_model_load(ftorch_model* model, const char* path, const ftorch_device* device,
                                ftorch_flag is_training) {
  return guard(__func__, [&] {
    auto loaded = load_script_model(&required(path, "path"), available_device(device));
    loaded->set_training(flag_or(is_training, false));
    give_handle(model, std::move(loaded));
  });
}

ftorch_status ftorch_model_save(ftorch_model model, const char* path) {
  return guard(__func__, [&] {
    const Model& saved = lookup<Model>(model, "model");
    replace_file(&required(path, "path"), [&](WriteBytes write) { saved.serialize(write); });
  });
}

ftorch_status ftorch_model_forward(ftorch_model model, const ftorch_tensor inputs[],
                                   int32_t input_count, ftorch_tensor targets[],
                                   int32_t target_count, ftorch_flag requires_grad) {
  return replayable_guard(__func__, [&] {
    Model& network = lookup<Model>(model, "model");
    const auto cells = input_cells(inputs, input_count);
    c10::SmallVector<Target, 4> outputs;
    for (ftorch_tensor& target : required(targets, target_count, "targets")) {
      outputs.emplace_back(&target, "output", std::ssize(outputs));
    }
    network.forward(cells, outputs, flag_or(requires_grad, false));
    for (Target& output : outputs) output.publish();
  });
}

ftorch_status ftorch_model_call(ftorch_model model, const ftorch_tensor inputs[],
                                int32_t input_count, ftorch_flag requires_grad,
                                const ftorch_tensor** results, int32_t* count) {
  return replayable_guard(__func__, [&] {
    Model& network = lookup<Model>(model, "model");
    required(results, "results");
    required(count, "count");
    auto cells = network.call(input_cells(inputs, input_count), flag_or(requires_grad, false));
    thread_local std::vector<ftorch_tensor> lent;
    lent.resize(cells.size());
    for (size_t i = 0; i < cells.size(); ++i) give_handle(&lent[i], std::move(cells[i]));
    *results = lent.data();
    *count = static_cast<int32_t>(lent.size());
  });
}

ftorch_status ftorch_model_parameter_count(ftorch_model model, int32_t* count) {
  return replayable_guard(__func__, [&] {
    required(count, "count") =
        static_cast<int32_t>(lookup<Model>(model, "model").parameters().size());
  });
}

ftorch_status ftorch_model_parameters(ftorch_model model, ftorch_tensor parameters[],
                                      int32_t count) {
  return guard(__func__, [&] {
    const auto& held = lookup<Model>(model, "model").parameters();
    const auto handles = required(parameters, count, "parameters");
    FTORCH_REQUIRE(handles.size() == held.size(), "the model has ",
                   counted(held.size(), "parameter"), ", but the array has room for ", count);
    for (size_t i = 0; i < held.size(); ++i) give_handle(&handles[i], share(*held[i].cell));
  });
}

ftorch_status ftorch_model_parameter_name(ftorch_model model, int32_t index, int32_t base,
                                          const char** name) {
  return replayable_guard(__func__, [&] {
    const auto& held = lookup<Model>(model, "model").parameters();
    const int64_t position = int64_t{index} - base;
    FTORCH_REQUIRE(position >= 0 && position < std::ssize(held), "there is no parameter ", index,
                   ": the model has ", held.size(), ", numbered from ", base);
    required(name, "name") = lend_text(held[position].name);
  });
}

ftorch_status ftorch_model_parameters_to_text(ftorch_model model, const char** text) {
  return guard(__func__, [&] {
    std::vector<std::string> entries;
    for (const auto& [name, cell] : lookup<Model>(model, "model").parameters()) {
      entries.push_back(name + ": " + format(cell->variable()));
    }
    required(text, "text") = lend_text(c10::Join("\n", entries));
  });
}

ftorch_status ftorch_model_set_training(ftorch_model model, ftorch_flag is_training) {
  return guard(__func__,
               [&] { lookup<Model>(model, "model").set_training(flag_or(is_training, true)); });
}

ftorch_status ftorch_model_is_training(ftorch_model model, bool* is_training) {
  return guard(__func__, [&] {
    required(is_training, "is_training") = lookup<Model>(model, "model").is_training();
  });
}

ftorch_status ftorch_model_path(ftorch_model model, const char** path) {
  return guard(__func__,
               [&] { required(path, "path") = lend_text(lookup<Model>(model, "model").path()); });
}

ftorch_status ftorch_set_plans_enabled(ftorch_flag enabled) {
  return guard(__func__, [&] { graph::plans_enabled = flag_or(enabled, true); });
}
