// Backward without libtorch's engine, whose queues and tasks cost more than small operations do.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/flat_hash_map.h>

#include <vector>

namespace ftorch {

// The nodes of autograd history below a tensor.
class History {
 public:
  explicit History(const at::Tensor& root);

  std::vector<at::Tensor> leaves() const;
  bool has_hooks() const;
  // Whether no node needs anything of the engine: hooks, device streams or Python.
  bool can_run_directly() const;
  // Visits the nodes in the engine's order. An undefined seed means ones.
  void run_directly(at::Tensor seed, bool retain_graph);

 private:
  struct Entry {
    torch::autograd::Node* node;
    int waits_for = 0;  // edges into it that have not yet brought their gradient
    std::vector<at::Tensor> gradients{};
  };

  const at::Tensor& root_;
  std::vector<Entry> entries_;  // the root's comes first
  ska::flat_hash_map<torch::autograd::Node*, size_t> positions_;
};

}  // namespace ftorch
