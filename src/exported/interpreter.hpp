// Runs a graph of torch.export's through the dispatcher, which gives it autograd.
#pragma once

#include <ATen/core/stack.h>

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>

namespace ftorch::exported {

// What compiling a graph and those inside it has shown.
struct Findings {
  std::optional<bool> is_training;  // if any operator depends on the mode
  std::string unseen_work;          // an operator that a recorder cannot follow
};

class Interpreter {
 public:
  // Fails, by name, for an operator that it doesn't know.
  Interpreter(const nlohmann::json& graph, at::Device device, Findings& findings,
              bool is_inner = false);

  // Replaces the graph's inputs with its outputs.
  void run(torch::jit::Stack& stack) const;

 private:
  class Compiler;
  using Slots = std::vector<c10::IValue>;
  using Read = std::function<c10::IValue(const Slots&)>;
  struct Result {
    std::vector<size_t> slots;  // none for a result that is dropped
    bool is_list = false;
  };
  struct Node {
    std::function<void(torch::jit::Stack&)> run;
    std::vector<Read> arguments;
    std::vector<Result> results;
    std::vector<size_t> freed;
  };

  static void store(torch::jit::Stack& values, const std::vector<Result>& results, Slots& slots);

  std::vector<Result> inputs_;
  std::vector<Node> nodes_;
  std::vector<Read> outputs_;
  size_t slot_count_ = 0;
};

}  // namespace ftorch::exported
