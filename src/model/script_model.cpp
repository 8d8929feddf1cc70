#include "model/script_model.hpp"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/import.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "model/script_function.hpp"

namespace ftorch {
namespace {

class ScriptModel final : public Model {
 public:
  explicit ScriptModel(torch::jit::Module module)
      : module_(std::move(module)), forward_(module_.find_method("forward")) {
    std::unordered_set<const c10::TensorImpl*> seen;
    for (const auto& [name, value] : module_.named_parameters()) {
      if (seen.insert(value.unsafeGetTensorImpl()).second) add_parameter(name, value);
    }
  }

  std::vector<std::pair<std::string, at::Tensor>> named_state() const override {
    std::vector<std::pair<std::string, at::Tensor>> state;
    for (const auto& [name, value] : module_.named_parameters()) state.emplace_back(name, value);
    for (const auto& [name, value] : module_.named_buffers()) state.emplace_back(name, value);
    return state;
  }

  bool is_training() const override { return is_training_; }

  void set_training(bool is_training) override {
    // Freezing a module removes its "training" attribute, and fixes it in evaluation mode.
    if (module_.hasattr("training")) {
      module_.train(is_training);
    } else {
      FTORCH_REQUIRE(!is_training, "the model was frozen with torch.jit.freeze, so it has no ",
                     "training mode");
    }
    is_training_ = is_training;
  }

  void serialize(WriteBytes write) const override {
    torch::jit::ExportModule(module_, [&](const void* bytes, size_t count) {
      write(bytes, count);
      return count;
    });
  }

 private:
  Tensors run_eagerly(Tensors inputs) override {
    require_input_count(inputs.size());
    Tensors results;
    collect_tensors((*forward_)({std::make_move_iterator(inputs.begin()),
                                 std::make_move_iterator(inputs.end())}),
                    results);
    return results;
  }

  graph::Recordable recordable(size_t input_count) const override {
    require_input_count(input_count);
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

  void require_input_count(size_t given) const {
    FTORCH_REQUIRE(forward_, "the model has no forward method");
    const auto& arguments = forward_->function().getSchema().arguments();  // the first is `self`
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
  bool is_training_ = false;
};

// libtorch's own messages for these mistakes speak of missing records and zip directories.
void require_torchscript(const std::string& path) {
  require_readable(path);
  constexpr const char* kRemedy = "; save the model with torch.jit.script(model).save(path)";
  std::optional<caffe2::serialize::PyTorchStreamReader> archive;
  try {
    archive.emplace(path);
  } catch (const c10::Error&) {
    fail(FTORCH_FILE_ERROR, "'", path, "' is truncated, damaged or not a TorchScript file",
         kRemedy);
  }
  if (archive->hasRecord("constants.pkl")) return;
  fail(FTORCH_FILE_ERROR, "'", path, "' is not TorchScript: it comes from ",
       archive->hasRecord("data.pkl") ? "torch.save, which stores a state_dict or a Python object"
                                      : "torch.export or another tool",
       kRemedy);
}

}  // namespace

std::shared_ptr<Model> load_script_model(const std::string& path, at::Device device) {
  require_torchscript(path);
  try {
    return std::make_shared<ScriptModel>(torch::jit::load(path, device));
  } catch (const std::exception& exception) {
    const Error error = explain(exception);
    fail(error.status() == FTORCH_OUT_OF_MEMORY ? error.status() : FTORCH_FILE_ERROR,
         "cannot load the TorchScript file '", path, "': ", error.what());
  }
}

}  // namespace ftorch
