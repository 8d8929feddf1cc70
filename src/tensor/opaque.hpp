// Work on tensors that is not made of ATen's operators, such as a user's Fortran routine.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <vector>

namespace ftorch {

// Leaves its arguments as they are, and keeps none of them. Its results are new tensors, with the
// same shapes and kinds whenever the arguments have.
using OpaqueFunction = std::function<std::vector<at::Tensor>(at::TensorList arguments)>;

// Calls the function, with no autograd history. A torch_graph calls it again at every replay, and
// tells one function from another by this pointer.
std::vector<at::Tensor> call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                                    at::TensorList arguments);

}  // namespace ftorch
