#include "operations/direct_history.hpp"

#include <torch/csrc/autograd/saved_variable.h>

#include "ftorch/operations.h"
#include "graph/node.hpp"
#include "operations/direct.hpp"

namespace ftorch::direct {
namespace {

class ArithmeticBackward final : public torch::autograd::Node {
 public:
  ArithmeticBackward(int32_t operation, const at::Tensor& x, const at::Tensor& y)
      : Node(torch::autograd::collect_next_edges(x, y)), operation_(operation) {
    // As in libtorch, an operand that no derivative needs may still be changed in place.
    if (operation != FTORCH_BINARY_MUL && operation != FTORCH_BINARY_TRUEDIV) return;
    if (y.requires_grad()) x_ = {x, /*is_output=*/false};
    if (x.requires_grad() || operation == FTORCH_BINARY_TRUEDIV) y_ = {y, /*is_output=*/false};
  }

  std::string name() const override { return "ArithmeticBackward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    x_.reset_data();
    y_.reset_data();
  }

 private:
  std::vector<at::Tensor> apply(std::vector<at::Tensor>&& seeds) override {
    const std::lock_guard lock(mutex_);
    std::vector<at::Tensor> gradients(2);
    if (!seeds[0].defined()) return gradients;
    if (task_should_compute_output(1)) gradients[1] = by_right(seeds[0]);
    if (task_should_compute_output(0)) gradients[0] = by_left(seeds[0]);
    return gradients;
  }

  at::Tensor by_left(const at::Tensor& seed) const {
    if (operation_ == FTORCH_BINARY_ADD || operation_ == FTORCH_BINARY_SUB) return seed;
    return basic_arithmetic(operation_, seed, y_.unpack());
  }

  at::Tensor by_right(const at::Tensor& seed) const {
    if (operation_ == FTORCH_BINARY_ADD) return seed;
    if (operation_ == FTORCH_BINARY_MUL) return basic_arithmetic(operation_, seed, x_.unpack());
    const at::Tensor negated = seed.neg();
    if (operation_ == FTORCH_BINARY_SUB) return negated;
    const at::Tensor y = y_.unpack(), quotient = basic_arithmetic(operation_, x_.unpack(), y);
    return basic_arithmetic(FTORCH_BINARY_MUL, negated, basic_arithmetic(operation_, quotient, y));
  }

  int32_t operation_;
  torch::autograd::SavedVariable x_, y_;
};

}  // namespace

void set_history(at::Tensor& result, int32_t operation, const at::Tensor& x, const at::Tensor& y) {
  torch::autograd::create_gradient_edge(result,
                                        graph::make_node<ArithmeticBackward>(operation, x, y));
}

}  // namespace ftorch::direct
