// The boundary between C callers and the C++ core.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>

#include "ftorch.h"

namespace ftorch {

// Runs the body of an ABI function with floating-point traps off, and turns any exception into a
// status and the thread's error message.
ftorch_status guard(const char* function, c10::function_ref<void()> body) noexcept;

// Keeps text alive for the caller until the thread next returns some.
const char* lend_text(std::string text);

}  // namespace ftorch
