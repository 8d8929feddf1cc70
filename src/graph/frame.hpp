// The memory of one run of a plan. Plans are immutable, so any number of frames can share one.
#pragma once

#include "graph/plan.hpp"

namespace ftorch::graph {

class Frame {
 public:
  explicit Frame(const Plan& plan);

  // Gives a stage's inputs, which have the recorded layouts and must last through the run.
  void bind(size_t stage, at::TensorList inputs);
  // Runs a stage. Running a later one on a copy of the frame leaves the original as it was.
  std::vector<at::Tensor> run(size_t stage);

 private:
  std::shared_ptr<std::byte[]> allocate(const Plan::Arena& arena);
  void run_in_aten(const Call& call);
  void adopt(const View& view, const at::Tensor& result);
  at::Tensor borrow(const View& view) const;

  const Plan* plan_;
  c10::SmallVector<std::byte*, 32> addresses_;
  std::vector<c10::Storage> storages_;  // of the buffers that are in no arena
  c10::SmallVector<std::shared_ptr<std::byte[]>, 2> saved_;
};

}  // namespace ftorch::graph
