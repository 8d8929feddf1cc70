#include "exported/exported_model.hpp"

#include "exported/program.hpp"
#include "exported/weights.hpp"
#include "graph/interceptor.hpp"

namespace ftorch {
namespace {

using namespace exported;

constexpr const char* kMainGraph = "models/model.json";
// `ftorch-optim export` saves the evaluation graph as the main one, and this beside it.
constexpr const char* kTrainingGraph = "extra/training_graph.json";

class ExportedModel final : public Model {
 public:
  explicit ExportedModel(Zip& zip) {
    const std::string version = zip.read_text("archive_version");
    FTORCH_REQUIRE(version == "0", "its archive version is ", version.substr(0, 20),
                   ", and only 0 is known");
    FTORCH_REQUIRE(zip.has(kMainGraph), "it holds no exported graph; an AOTInductor package has ",
                   "only compiled code, which cannot be trained");
    FTORCH_REQUIRE(!zip.has("byteorder") || zip.read_text("byteorder") == "little",
                   "it was saved on a big-endian machine");
    records_[kMainGraph] = zip.read_text(kMainGraph);
    if (zip.has(kTrainingGraph)) records_[kTrainingGraph] = zip.read_text(kTrainingGraph);
    compile(at::kCPU);
    for (const char* kind : {"weights", "constants"}) folders_.emplace_back(zip, kind, tensors_);
    for (const std::string& name : zip.names()) {
      // The writer adds these itself.
      if (name.starts_with(".data/") || name == "byteorder" || name == "version") continue;
      if (!folders_[0].holds(name) && !folders_[1].holds(name))
        records_[name] = zip.read_text(name);
    }
    for (const auto& program : programs_) {
      for (const auto& [role, name, is_persistent] : program->sources()) {
        FTORCH_REQUIRE(role < Program::Role::kParameter || tensors_.contains(name),
                       "it lacks the tensor '", name, "'");
      }
    }
    for (const auto& [role, name, is_persistent] : programs_[0]->sources()) {
      if (role == Program::Role::kParameter) add_parameter(name, tensors_.at(name));
    }
    is_training_ = fixed_mode().value_or(false);
  }

  std::optional<bool> fixed_mode() const override {
    return programs_[0] == programs_[1] ? programs_[0]->findings().is_training : std::nullopt;
  }

  void serialize(WriteBytes write) const override {
    caffe2::serialize::PyTorchStreamWriter writer([&](const void* bytes, size_t count) {
      write(bytes, count);
      return count;
    });
    writer.setMinVersion(6);  // as torch.export.save has it
    for (const auto& [name, bytes] : records_) writer.writeRecord(name, bytes.data(), bytes.size());
    for (const WeightFolder& folder : folders_) folder.write(tensors_, writer);
    writer.writeEndOfFile();
  }

  NamedState named_state() const override {
    NamedState state;
    for (const auto& [role, name, is_persistent] : programs_[0]->sources()) {
      if (role == Program::Role::kParameter || (role == Program::Role::kBuffer && is_persistent)) {
        state.emplace_back(name, tensors_.at(name));
      }
    }
    return state;
  }

 private:
  void compile(at::Device device) {
    const auto program = [&](const char* record) {
      return std::make_shared<const Program>(parse(records_.at(record)), device);
    };
    programs_[0] = program(kMainGraph);
    programs_[1] = records_.contains(kTrainingGraph) ? program(kTrainingGraph) : programs_[0];
  }

  std::string describe_kind() const override {
    return "torch.export model\n" + programs_[0]->constraints().describe();
  }

  void change_mode(bool is_training) override {
    const auto fixed = fixed_mode();
    FTORCH_REQUIRE(!fixed || *fixed == is_training, "the model was exported in ",
                   *fixed ? "training" : "evaluation",
                   " mode, which its graph has built in; `ftorch-optim export` saves both modes");
  }

  void after_conversion(const Conversion& conversion) override {
    for (const at::ScalarType from : {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble}) {
      if (!conversion.kind || from == *conversion.kind) continue;
      for (WeightFolder& folder : folders_) folder.replace_kind(from, *conversion.kind);
      for (const char* record : {kMainGraph, kTrainingGraph}) {
        if (!records_.contains(record)) continue;
        Json json = parse(records_[record]);
        replace_kind(json, from, *conversion.kind);
        records_[record] = json.dump();
      }
    }
    compile(device());
  }

  Tensors run_eagerly(Tensors inputs) override {
    return programs_[is_training_]->run(inputs,
                                        [&](const std::string& name) { return tensors_.at(name); });
  }

  graph::Recordable recordable(size_t input_count) const override {
    const auto& program = programs_[is_training_];
    if (!program->findings().unseen_work.empty()) {
      throw graph::Unplannable("the model uses " + program->findings().unseen_work);
    }
    return {[program, input_count, tensors = tensors_,
             positions = parameter_positions()](at::TensorList arguments) {
              return program->run(arguments.slice(0, input_count), [&](const std::string& name) {
                const auto found = positions.find(tensors.at(name).unsafeGetTensorImpl());
                return found == positions.end() ? tensors.at(name)
                                                : arguments[input_count + found->second];
              });
            },
            buffers()};
  }

  Tensors buffers() const override {
    const auto positions = parameter_positions();
    Tensors others;
    for (const auto& [name, tensor] : tensors_) {
      if (!positions.contains(tensor.unsafeGetTensorImpl())) others.push_back(tensor);
    }
    return others;
  }

  std::map<std::string, std::string> records_;  // all but the tensors
  std::vector<WeightFolder> folders_;
  NamedTensors tensors_;
  std::array<std::shared_ptr<const Program>, 2> programs_;  // for evaluation and for training
};

}  // namespace

std::shared_ptr<Model> load_exported_model(Zip& zip) {
  try {
    return std::make_shared<ExportedModel>(zip);
  } catch (const Json::exception& error) {
    fail(FTORCH_FILE_ERROR, "its JSON is damaged, or of an unknown form: ",
         std::string_view(error.what()).substr(0, 300));
  }
}

}  // namespace ftorch
