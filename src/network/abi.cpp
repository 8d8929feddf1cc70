// ABI: networks that are built in the caller's program.
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "ftorch/network.h"
#include "network/network.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

std::shared_ptr<Network> new_network(const int32_t* dtype, const ftorch_device* device) {
  return std::make_shared<Network>(dtype ? kind_from_code(*dtype) : at::kFloat,
                                   available_device(device));
}

Network& network_of(ftorch_model model) {
  auto* network = dynamic_cast<Network*>(&lookup<Model>(model, "model"));
  FTORCH_REQUIRE(network, "the model comes from TorchScript or torch.export, and has no layers");
  return *network;
}

}  // namespace

ftorch_status ftorch_model_sequential(ftorch_model* model, const int32_t* optional_dtype,
                                      const ftorch_device* device) {
  return guard(__func__, [&] { give_handle(model, new_network(optional_dtype, device)); });
}

ftorch_status ftorch_model_add_layer(ftorch_model model, int32_t layer,
                                     const ftorch_option options[], int32_t option_count) {
  return guard(__func__,
               [&] { network_of(model).add(layer, required(options, option_count, "options")); });
}

ftorch_status ftorch_model_perceptron(ftorch_model* model, const int32_t widths[], int32_t count,
                                      const char* optional_activation,
                                      const double* optional_dropout,
                                      const double* optional_input_dropout,
                                      const int32_t* optional_dtype, const ftorch_device* device) {
  return guard(__func__, [&] {
    const auto sizes = required(widths, count, "widths");
    FTORCH_REQUIRE(count >= 2 && std::ranges::min(sizes) >= 1,
                   "widths needs the numbers of inputs, of any hidden units, and of outputs");
    const int32_t activation =
        network::activation_code(optional_activation ? optional_activation : "relu");
    if (optional_dropout) optim::kFraction.require("dropout", *optional_dropout);
    if (optional_input_dropout) optim::kFraction.require("input_dropout", *optional_input_dropout);
    const auto network = new_network(optional_dtype, device);
    const auto add_dropout = [&](const double* p) {
      if (p && *p > 0) network->add(FTORCH_LAYER_DROPOUT, {{ftorch_option{"p", *p}}});
    };
    add_dropout(optional_input_dropout);
    for (size_t i = 1; i < sizes.size(); ++i) {
      network->add(FTORCH_LAYER_LINEAR, {{ftorch_option{"in_features", 1.0 * sizes[i - 1]},
                                          ftorch_option{"out_features", 1.0 * sizes[i]}}});
      if (i + 1 == sizes.size()) break;
      network->add(activation, {});
      add_dropout(optional_dropout);
    }
    give_handle(model, network);
  });
}

ftorch_status ftorch_model_layers(ftorch_model model, const char** json) {
  return guard(__func__,
               [&] { required(json, "json") = lend_text(network_of(model).layers_as_json()); });
}
