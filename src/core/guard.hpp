// The boundary between C callers and the C++ core.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>

#include "ftorch/core.h"

namespace ftorch {

// Runs the body of an ABI function with floating-point traps off, and turns any exception into a
// status and the thread's error message.
ftorch_status guard(const char* function, c10::function_ref<void()> body) noexcept;
// The same for a function that a torch_graph can replay (see replay.hpp).
ftorch_status replayable_guard(const char* function, c10::function_ref<void()> body) noexcept;

// Keeps text alive for the caller until the thread next returns some.
const char* lend_text(std::string text);

}  // namespace ftorch
