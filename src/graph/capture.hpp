// Runs one stage of a plan as a CUDA graph, which has every address built in. When the CPU acts as
// a device, the stage runs afresh on those addresses.
#pragma once

#include <map>

#include "core/cuda.hpp"
#include "graph/frame.hpp"

namespace ftorch::graph {

class Capture {
 public:
  // Null for a stage with no work on a CUDA device. Throws Unplannable for one that no graph holds.
  static std::unique_ptr<Capture> of(const Plan& plan, size_t stage);
  Capture(const Plan& plan, size_t stage, c10::Device device);

  // As Frame::run, and the outputs are new. Throws Unplannable, with nothing done, if CUDA refuses.
  void run(Frame& frame, std::span<at::Tensor> outputs);

 private:
  // A buffer that the stage reads from outside. It is read where it lies until it moves. From then
  // on it is copied to one place before each launch.
  struct Source {
    size_t reach = 0;  // the bytes in use
    const void* address = nullptr;
    at::Tensor copy{};
  };

  void follow_sources(const Frame& frame);
  void run_on_sources();
  void capture();
  void copy_outputs(std::span<at::Tensor> outputs) const;

  const Plan& plan_;
  size_t stage_;
  c10::Device device_;
  std::map<int, Source> sources_;
  std::vector<int> read_later_;  // by other stages
  std::optional<cuda::Graph> graph_;
  // These hold memory of the graph's.
  std::optional<Frame> frame_;
  std::vector<at::Tensor> results_;
};

}  // namespace ftorch::graph
