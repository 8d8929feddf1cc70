// Passes a torch.Tensor to and from a handle, which crosses as an integer.
#include <pybind11/pybind11.h>
#include <torch/csrc/utils/pybind.h>

#include <cstdint>
#include <utility>

#include "ftorch/tensor.h"

PYBIND11_MODULE(_bridge, module) {
  module.def("from_torch", [](const at::Tensor& tensor) {
    ftorch_tensor handle = nullptr;
    const int status = ftorch_tensor_from_aten(&handle, &tensor);
    return std::pair(status, reinterpret_cast<uintptr_t>(handle));
  });
  module.def("to_torch", [](uintptr_t handle) {
    at::Tensor tensor;
    const int status = ftorch_tensor_to_aten(reinterpret_cast<ftorch_tensor>(handle), &tensor);
    return std::pair(status, tensor);
  });
}
