#include "tensor/opaque.hpp"

#include <c10/core/GradMode.h>

#include "tensor/recording.hpp"

namespace ftorch {

std::vector<at::Tensor> call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                                    at::TensorList arguments) {
  if (Recording* recording = Recording::current())
    return recording->call_opaque(function, arguments);
  const c10::AutoGradMode no_grad(false);
  return (*function)(arguments);
}

}  // namespace ftorch
