#include "network/network.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "archive/safetensors.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

using network::Slot;
constexpr const char* kLayers = "network.layers";
constexpr const char* kKind = "network.kind";

std::string name_of(const ftorch_option& option) {
  return {option.name, strnlen(option.name, sizeof option.name)};
}

at::ScalarType kind_of(const Slot& slot, at::ScalarType real) {
  return slot.start == Slot::Start::kCount ? at::kLong : real;
}

// `first` is the layer's weight, whose shape gives the number of inputs to each unit.
at::Tensor initial_value(const Slot& slot, const Slot& first, at::ScalarType real) {
  if (slot.values) return at::tensor(*slot.values).to(real);
  at::Tensor value = at::empty(slot.shape, kind_of(slot, real));
  if (slot.start != Slot::Start::kUniform) return value.fill_(slot.start == Slot::Start::kOnes);
  const double bound = 1 / std::sqrt(c10::multiply_integers(first.shape) / first.shape[0]);
  return value.uniform_(-bound, bound);
}

}  // namespace

Network::Network(at::ScalarType kind, at::Device device) : kind_(kind) {
  convert({kind, device});
}

void Network::add(int32_t code, std::span<const ftorch_option> options, const Archive* saved) {
  for (const auto& [name, cell] : parameters()) {
    FTORCH_REQUIRE(cell->weak_from_this().use_count() <= 1 + cell->names, "an optimizer or a tree ",
                   "holds the model's parameters, and would miss those of a new layer");
  }
  Entry entry{network::make_layer(code), {options.begin(), options.end()}, {}, {}};
  network::Layer& layer = *entry.named.layer;
  optim::set_options(layer.options(), options);
  for (const optim::Option& option : layer.options()) {
    FTORCH_REQUIRE(option.is_set(), option.name(), " must be given");
  }
  entry.slots = layer.slots();
  const auto [needs, gives] = layer.widths();
  FTORCH_REQUIRE(needs == 0 || width_ == 0 || needs == width_, "the ", entry.named.name,
                 " layer takes ", counted(needs, "feature"), ", but the layers before it give ",
                 width_);
  const std::string prefix = c10::str(entries_.size(), ".");
  for (const Slot& slot : entry.slots) {
    // Made on the host, so that a seed gives the same network on any device.
    const at::Tensor value =
        saved ? saved->get("model." + prefix + slot.name, kind_of(slot, kind_), slot.shape)
              : initial_value(slot, entry.slots[0], kind_);
    entry.tensors.push_back(value.to(device()).set_requires_grad(slot.is_parameter));
  }
  for (size_t i = 0; i < entry.slots.size() && entry.slots[i].is_parameter; ++i) {
    add_parameter(prefix + entry.slots[i].name, entry.tensors[i]);
  }
  width_ = gives != 0 ? gives : layer.keeps_shape() ? width_ : 0;
  entries_.push_back(std::move(entry));
  forget_plans();
}

Model::NamedState Network::named_state() const {
  NamedState state;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    for (size_t i = 0; i < entry.slots.size(); ++i) {
      state.emplace_back(c10::str(index, ".", entry.slots[i].name), entry.tensors[i]);
    }
  }
  return state;
}

Tensors Network::run_layers(std::span<const Entry> entries, at::TensorList inputs,
                            bool is_training) {
  FTORCH_REQUIRE(!entries.empty(), "the model has no layers yet");
  FTORCH_REQUIRE(inputs.size() == 1, "the model takes 1 input, but was given ", inputs.size());
  at::Tensor x = inputs[0];
  for (const Entry& entry : entries) {
    // Arithmetic would promote the kind, and the error would then come from a later layer.
    FTORCH_REQUIRE(entry.tensors.empty() || entry.tensors[0].dtype() == x.dtype(), "the model is ",
                   describe(entry.tensors[0].scalar_type()), ", but its input is not");
    x = entry.named.layer->run(x, entry.tensors, is_training);
  }
  return {x};
}

Tensors Network::run_eagerly(Tensors inputs) {
  return run_layers(entries_, inputs, is_training_);
}

graph::Recordable Network::recordable(size_t input_count) const {
  return {[layers = entries_, input_count, mode = is_training_](at::TensorList arguments) {
            std::vector<Entry> entries = layers;
            auto parameter = arguments.begin() + input_count;
            for (Entry& entry : entries) {
              for (size_t i = 0; i < entry.slots.size() && entry.slots[i].is_parameter; ++i) {
                entry.tensors[i] = *parameter++;
              }
            }
            return run_layers(entries, arguments.slice(0, input_count), mode);
          },
          buffers()};
}

Tensors Network::buffers() const {
  Tensors others;
  for (const auto& [name, value] : named_state()) {
    if (!parameter_positions().contains(value.unsafeGetTensorImpl())) others.push_back(value);
  }
  return others;
}

void Network::after_conversion(const Conversion& conversion) {
  kind_ = conversion.kind.value_or(kind_);
}

std::string Network::describe_kind() const {
  std::vector<const char*> names;
  for (const Entry& entry : entries_) names.push_back(entry.named.name);
  return "Network of " + counted(names.size(), "layer") + ": " + c10::Join(", ", names) + "\n";
}

std::string Network::layers_as_json() const {
  nlohmann::json layers = nlohmann::json::array();
  for (const Entry& entry : entries_) {
    nlohmann::json options = nlohmann::json::object();
    for (const ftorch_option& option : entry.options)
      options[name_of(option)].push_back(option.value);
    layers.push_back({{"layer", entry.named.name}, {"options", options}});
  }
  return layers.dump();
}

void Network::serialize(WriteBytes write) const {
  Archive archive;
  archive.put_text(kLayers, layers_as_json());
  archive.put(kKind, at::empty({0}, kind_));
  for (const auto& [name, value] : named_state()) archive.put("model." + name, value.detach());
  write_archive(archive, write);
}

std::shared_ptr<Model> Network::load(const std::string& path) {
  const Archive archive = read_archive(path);
  FTORCH_REQUIRE(archive.contains(kLayers), "it is a checkpoint, which holds weights but no ",
                 "network; make the model first, and then use torch_checkpoint_load");
  auto network = std::make_shared<Network>(archive.get(kKind).scalar_type(), at::kCPU);
  for (const nlohmann::json& layer : nlohmann::json::parse(archive.text(kLayers))) {
    std::vector<ftorch_option> options;
    for (const auto& [name, values] : layer.at("options").items()) {
      for (const nlohmann::json& value : values) {
        name.copy(options.emplace_back(ftorch_option{{}, value.get<double>()}).name,
                  sizeof(ftorch_option::name));
      }
    }
    network->add(network::layer_code(layer.at("layer").get<std::string>()), options, &archive);
  }
  return network;
}

}  // namespace ftorch
