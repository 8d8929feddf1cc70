// Reading and extending autograd history.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/function.h>

#include <functional>
#include <vector>

namespace ftorch {

using Tensors = std::vector<at::Tensor>;
using Edges = std::vector<torch::autograd::Edge>;

// The gradient of the sum of `seeds` times `outputs`. It is undefined for an input that no output
// leads to.
Tensors gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& seeds,
                  bool create_graph = false, bool retain_graph = true);
// With zeros, in the form of the input, for each undefined one.
Tensors or_zeros(Tensors gradients, const Tensors& inputs);

// Where each tensor's gradient goes. The edge of one that needs none is not valid.
Edges edges_of(const Tensors& tensors);

// Maps the gradients of some results to one for each edge.
using Adjoint = std::function<Tensors(Tensors saved, const Tensors& seeds, const Edges& edges)>;

// Gives new tensors a history that leads along `edges`. The adjoint has no derivative of its own,
// so asking for one is an error, in which `what` names the operation.
void set_adjoint(const Tensors& results, Edges edges, const Tensors& saved, Adjoint adjoint,
                 const char* what);
// The same for a history that it is an error to go back through.
void set_dead_end(const Tensors& results, Edges edges, std::string cause);

bool differ_beyond_rounding(const at::Tensor& found, const at::Tensor& expected);
// The distance from 1 to the next number of a real kind.
double epsilon_of(at::ScalarType kind);

// Where a device's random numbers stand, so that a computation can be repeated.
class RandomState {
 public:
  explicit RandomState(at::Device device);
  void restore() const;
  bool has_moved() const;

 private:
  at::Tensor current() const;

  mutable at::Generator generator_;
  at::Tensor state_;
};

}  // namespace ftorch
