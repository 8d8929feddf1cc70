#include "exported/program.hpp"

#include <c10/core/GradMode.h>

#include "core/error.hpp"
#include "exported/schema.hpp"

namespace ftorch::exported {

Program::Program(const Json& json, at::Device device)
    : constraints_((check_version(json), json),
                   read_signature(json.at("graph_module").at("signature"))),
      interpreter_(json.at("graph_module").at("graph"), device, findings_) {
  const Json& graph = json.at("graph_module").at("graph");
  FTORCH_REQUIRE(
      graph.at("inputs").size() == sources_.size() && graph.at("outputs").size() == updates_.size(),
      "its signature does not match its graph");
}

// Returns the names of the caller's inputs.
std::vector<std::string> Program::read_signature(const Json& signature) {
  std::vector<std::string> inputs;
  for (const Json& spec : items(signature.at("input_specs"))) {
    const auto [form, value] = tagged(spec);
    if (form == "parameter") {
      sources_.push_back({Role::kParameter, text_of(value.at("parameter_name"))});
    } else if (form == "buffer") {
      sources_.push_back(
          {Role::kBuffer, text_of(value.at("buffer_name")), value.at("persistent") == true});
    } else if (form == "tensor_constant") {
      sources_.push_back({Role::kConstant, text_of(value.at("tensor_constant_name"))});
    } else if (form == "constant_input") {
      sources_.push_back({Role::kLiteral, ""});  // the graph has its value built in
    } else {
      FTORCH_REQUIRE(form == "user_input" && value.at("arg").contains("as_tensor"),
                     "it has an input that is not a tensor");
      inputs.push_back(text_of(value.at("arg").at("as_tensor").at("name")));
      sources_.push_back({Role::kInput, inputs.back()});
    }
  }
  for (const Json& spec : items(signature.at("output_specs"))) {
    const auto [form, value] = tagged(spec);
    if (form == "user_output") {
      FTORCH_REQUIRE(value.at("arg").contains("as_tensor"), "it has a result that is not a tensor");
      updates_.emplace_back();
      continue;
    }
    const bool is_input = form == "user_input_mutation";
    FTORCH_REQUIRE(is_input || form == "buffer_mutation", "it has an output ", form,
                   ", which is not supported");
    const std::string name = text_of(value.at(is_input ? "user_input_name" : "buffer_name"));
    const auto source = std::ranges::find_if(sources_, [&](const Source& one) {
      return one.role == (is_input ? Role::kInput : Role::kBuffer) && one.name == name;
    });
    FTORCH_REQUIRE(source != sources_.end(), "it updates '", name, "', which it doesn't have");
    updates_.emplace_back(source - sources_.begin());
  }
  return inputs;
}

std::vector<at::Tensor> Program::run(at::TensorList inputs, Find find) const {
  constraints_.check(inputs);
  torch::jit::Stack given;
  auto input = inputs.begin();
  for (const auto& [role, name, is_persistent] : sources_) {
    given.push_back(role == Role::kLiteral ? c10::IValue()
                    : role == Role::kInput ? *input++
                                           : find(name));
  }
  torch::jit::Stack stack = given;
  interpreter_.run(stack);
  std::vector<at::Tensor> results;
  const c10::AutoGradMode no_grad(false);
  for (size_t i = 0; i < stack.size(); ++i) {
    if (updates_[i]) {
      given[*updates_[i]].toTensor().copy_(stack[i].toTensor());
    } else {
      results.push_back(std::move(stack[i]).toTensor());
    }
  }
  return results;
}

}  // namespace ftorch::exported
