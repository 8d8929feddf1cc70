// The libtorch that this process has loaded.
#pragma once

#include <c10/core/Device.h>

#include "ftorch.h"

namespace ftorch {

// Once a process: checks libtorch's version and loads the GPU libraries that lie beside it.
void prepare_libtorch();

// Fails unless the device is there.
c10::Device available_device(const ftorch_device* device);

}  // namespace ftorch
