// An exported graph with its signature: a function of the caller's inputs and of named tensors.
#pragma once

#include "exported/constraints.hpp"
#include "exported/interpreter.hpp"

namespace ftorch::exported {

class Program {
 public:
  enum class Role { kInput, kLiteral, kParameter, kBuffer, kConstant };
  struct Source {
    Role role;
    std::string name;  // as in the module
    bool is_persistent = true;
  };
  using Find = c10::function_ref<at::Tensor(const std::string& name)>;

  Program(const nlohmann::json& json, at::Device device);

  const std::vector<Source>& sources() const { return sources_; }
  const Findings& findings() const { return findings_; }
  const Constraints& constraints() const { return constraints_; }
  std::vector<at::Tensor> run(at::TensorList inputs, Find find) const;

 private:
  std::vector<std::string> read_signature(const nlohmann::json& signature);

  std::vector<Source> sources_;
  // For each output of the graph, the source that it replaces, if it is not a result.
  std::vector<std::optional<size_t>> updates_;
  Findings findings_;
  Constraints constraints_;
  Interpreter interpreter_;
};

}  // namespace ftorch::exported
