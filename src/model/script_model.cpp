#include "model/script_model.hpp"

#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/import.h>

#include <algorithm>
#include <mutex>

#include "model/script_function.hpp"

namespace ftorch {
namespace {

class ScriptModel final : public Model {
 public:
  explicit ScriptModel(torch::jit::Module module)
      : module_(std::move(module)), forward_(module_.find_method("forward")) {
    for (const auto& [name, value] : module_.named_parameters()) add_parameter(name, value);
  }

  NamedState named_state() const override {
    NamedState state;
    for (const auto& [name, value] : module_.named_parameters()) state.emplace_back(name, value);
    for (const auto& [name, value] : module_.named_buffers()) state.emplace_back(name, value);
    return state;
  }

  // Freezing a module removes its "training" attribute.
  std::optional<bool> fixed_mode() const override {
    return module_.hasattr("training") ? std::nullopt : std::optional(false);
  }

  void serialize(WriteBytes write) const override {
    torch::jit::ExportModule(module_, [&](const void* bytes, size_t count) {
      write(bytes, count);
      return count;
    });
  }

 private:
  std::string describe_kind() const override {
    std::vector<std::string> methods;
    for (const torch::jit::Method& method : module_.get_methods()) methods.push_back(method.name());
    return "TorchScript model with the methods " + c10::Join(", ", methods) + "\n";
  }

  void change_mode(bool is_training) override {
    FTORCH_REQUIRE(!fixed_mode() || !is_training,
                   "the model was frozen with torch.jit.freeze, so it has no training mode");
    if (!fixed_mode()) module_.train(is_training);
  }

  Tensors run_eagerly(Tensors inputs) override {
    return run(forward_, "forward", std::move(inputs));
  }

  Tensors run_method(const std::string& name, Tensors inputs) override {
    return run(module_.find_method(name), name, std::move(inputs));
  }

  static Tensors run(const std::optional<torch::jit::Method>& method, std::string_view name,
                     Tensors inputs) {
    require_callable(method, name, inputs.size());
    Tensors results;
    collect_tensors(
        (*method)({std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end())}),
        results);
    return results;
  }

  graph::Recordable recordable(size_t input_count) const override {
    require_callable(forward_, "forward", input_count);
    std::call_once(compiled_once_, [&] { compiled_.emplace(forward_->function()); });
    Tensors weights;
    for (const auto& [name, cell] : parameters()) weights.push_back(cell->variable());
    return compiled_->bind(module_, input_count, std::move(weights));
  }

  std::vector<at::Tensor> buffers() const override {
    std::vector<at::Tensor> found;
    for (const at::Tensor& buffer : module_.buffers()) found.push_back(buffer);
    return found;
  }

  static void require_callable(const std::optional<torch::jit::Method>& method,
                               std::string_view name, size_t given) {
    FTORCH_REQUIRE(method, "the model has no ", name, " method");
    const auto& arguments = method->function().getSchema().arguments();  // the first is `self`
    const size_t most = arguments.size() - 1;
    const size_t least = most - std::ranges::count_if(arguments, [](const auto& argument) {
                           return argument.default_value().has_value();
                         });
    FTORCH_REQUIRE(given >= least && given <= most, "the model takes ",
                   least == most ? "" : c10::str(least, " to "), counted(most, "input"),
                   ", but was given ", given);
  }

  torch::jit::Module module_;
  std::optional<torch::jit::Method> forward_;
  mutable std::once_flag compiled_once_;
  mutable std::optional<ScriptFunction> compiled_;
};

}  // namespace

std::shared_ptr<Model> load_script_model(const std::string& path, at::Device device) {
  return std::make_shared<ScriptModel>(torch::jit::load(path, device));
}

}  // namespace ftorch
