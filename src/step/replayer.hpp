// Does what a script says, through its plan and in memory that it keeps.
#pragma once

#include "graph/capture.hpp"
#include "step/script.hpp"

namespace ftorch::step {

class Replayer {
 public:
  explicit Replayer(const Script& script);
  Replayer(const Replayer&) = delete;

  // The script's conditions must hold.
  void run();
  // "replay", and the reason if work on a CUDA device is launched call by call.
  const std::string& path() const { return path_; }

 private:
  // The tensors that one output was last given out in. Whichever has come back is used again.
  using Spares = std::array<at::Tensor, 2>;
  struct Memory {
    std::vector<at::Tensor> copies;  // of the inputs that cannot be read where they lie
    std::vector<Spares> spares;
    std::vector<at::Tensor> outputs;
    std::unique_ptr<graph::Capture> capture{};
  };

  void bind(const Input& input, size_t stage, at::Tensor& copy);
  void run_stage(size_t stage);
  void compute(size_t stage);
  void go_without_capture(size_t stage, const char* reason);

  const Script& script_;
  graph::Plan plan_;
  graph::Frame frame_;
  std::vector<Memory> memory_;
  std::vector<c10::Storage> kept_values_;
  std::string path_ = "replay";
};

}  // namespace ftorch::step
