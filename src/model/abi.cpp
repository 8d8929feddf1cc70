// ABI: models.
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "ftorch/model.h"
#include "model/model.hpp"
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

void forward(ftorch_model model, const char* method, std::span<const Cell* const> inputs,
             std::span<ftorch_tensor> targets, ftorch_flag requires_grad) {
  Model& network = lookup<Model>(model, "model");
  c10::SmallVector<Target, 4> outputs;
  for (ftorch_tensor& target : targets)
    outputs.emplace_back(&target, "output", std::ssize(outputs));
  network.forward(inputs, outputs, flag_or(requires_grad, false), method);
  for (Target& output : outputs) output.publish();
}

void call(ftorch_model model, const char* method, std::span<const Cell* const> inputs,
          ftorch_flag requires_grad, const ftorch_tensor*& results, int32_t& count) {
  auto cells = lookup<Model>(model, "model").call(inputs, flag_or(requires_grad, false), method);
  thread_local std::vector<ftorch_tensor> lent;
  lent.resize(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) give_handle(&lent[i], std::move(cells[i]));
  results = lent.data();
  count = static_cast<int32_t>(lent.size());
}

}  // namespace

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
    forward(model, nullptr, input_cells(inputs, input_count),
            required(targets, target_count, "targets"), requires_grad);
  });
}

ftorch_status ftorch_model_forward_method(ftorch_model model, const char* method,
                                          const ftorch_tensor inputs[], int32_t input_count,
                                          ftorch_tensor targets[], int32_t target_count,
                                          ftorch_flag requires_grad) {
  return replayable_guard(__func__, [&] {
    forward(model, &required(method, "method"), input_cells(inputs, input_count),
            required(targets, target_count, "targets"), requires_grad);
  });
}

ftorch_status ftorch_model_call(ftorch_model model, const ftorch_tensor inputs[],
                                int32_t input_count, ftorch_flag requires_grad,
                                const ftorch_tensor** results, int32_t* count) {
  return replayable_guard(__func__, [&] {
    call(model, nullptr, input_cells(inputs, input_count), requires_grad,
         required(results, "results"), required(count, "count"));
  });
}

ftorch_status ftorch_model_call_method(ftorch_model model, const char* method,
                                       const ftorch_tensor inputs[], int32_t input_count,
                                       ftorch_flag requires_grad, const ftorch_tensor** results,
                                       int32_t* count) {
  return replayable_guard(__func__, [&] {
    call(model, &required(method, "method"), input_cells(inputs, input_count), requires_grad,
         required(results, "results"), required(count, "count"));
  });
}

ftorch_status ftorch_model_get_tensor(ftorch_tensor* tensor, ftorch_model model, const char* name) {
  return guard(__func__, [&] {
    give_handle(tensor, share(lookup<Model>(model, "model").tensor(&required(name, "name"))));
  });
}

ftorch_status ftorch_model_buffer_names(ftorch_model model, const char** names) {
  return guard(__func__, [&] {
    required(names, "names") =
        lend_text(c10::Join("\n", lookup<Model>(model, "model").buffer_names()));
  });
}

ftorch_status ftorch_model_summary(ftorch_model model, const char** text) {
  return guard(__func__, [&] {
    required(text, "text") = lend_text(lookup<Model>(model, "model").summary());
  });
}

ftorch_status ftorch_model_to(ftorch_model model, const int32_t* optional_dtype,
                              const ftorch_device* optional_device) {
  return guard(__func__, [&] {
    Model::Conversion conversion;
    if (optional_dtype) conversion.kind = kind_from_code(*optional_dtype);
    if (optional_device) conversion.device = available_device(optional_device);
    lookup<Model>(model, "model").convert(conversion);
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
