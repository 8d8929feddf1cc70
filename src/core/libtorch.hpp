// The libtorch that this process has loaded.
#pragma once

#include <c10/core/Device.h>

#include "ftorch/core.h"

namespace ftorch {

// Once a process: checks libtorch's version and loads the GPU libraries that lie beside it.
void prepare_libtorch();

// A function of libtorch's or of a library that it uses, such as its BLAS, or null. The program's
// own BLAS could have integers of another size.
void* libtorch_symbol(const char* name);

// Fails unless the device is there.
c10::Device available_device(const ftorch_device* device);

}  // namespace ftorch
