// What the core needs to know of devices, whatever their type.
#pragma once

#include <c10/core/Device.h>

namespace ftorch {

// Set by FTORCH_CPU_AS_DEVICE=1, which lets tests run the code for GPUs without one.
extern const bool cpu_acts_as_device;

// Whether the library's own loops take the place of ATen's kernels.
inline bool runs_host_loops(c10::Device device) {
  return device.is_cpu() && !cpu_acts_as_device;
}

// Whether a tensor's data is a plain address. On MPS it is a buffer object.
inline bool has_addresses(c10::Device device) {
  return device.is_cpu() || device.is_cuda() || device.is_xpu();
}

// Fails for a code that the header doesn't list.
int device_count(int32_t device_type);

}  // namespace ftorch
