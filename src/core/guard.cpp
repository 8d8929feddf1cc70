#include "core/guard.hpp"

#include <cstring>

#include "core/error.hpp"
#include "core/float_env.hpp"
#include "core/libtorch.hpp"
#include "core/replay.hpp"

namespace ftorch {
namespace {

thread_local std::string message;
thread_local size_t cause_offset = 0;

ftorch_status record(const char* function, const std::exception& exception) noexcept {
  try {
    const Error error = explain(exception);
    message = c10::str(function, ": ", error.what());
    cause_offset = std::strlen(function) + 2;
    return error.status();
  } catch (...) {
    message = "out of memory";  // Short enough to need no allocation.
    cause_offset = 0;
    return FTORCH_OUT_OF_MEMORY;
  }
}

ftorch_status run(const char* function, c10::function_ref<void()> body, bool replayable) noexcept {
  const TrapsOff traps_off;
  try {
    prepare_libtorch();
    if (CallRecorder::current && !replayable) {
      // In the spelling of Fortran's procedures.
      CallRecorder::current->refuse(c10::str("the body calls ", function + 1));
    }
    CallRecorder::current ? CallRecorder::current->record_call(function + 1, body) : body();
    return FTORCH_OK;
  } catch (const std::exception& exception) {
    return record(function, exception);
  } catch (...) {
    return record(function, std::bad_exception());
  }
}

}  // namespace

ftorch_status guard(const char* function, c10::function_ref<void()> body) noexcept {
  return run(function, body, false);
}

ftorch_status replayable_guard(const char* function, c10::function_ref<void()> body) noexcept {
  return run(function, body, true);
}

const char* lend_text(std::string text) {
  thread_local std::string lent;
  lent = std::move(text);
  return lent.c_str();
}

}  // namespace ftorch

const char* ftorch_error_message() {
  return ftorch::message.c_str();
}

const char* ftorch_error_cause() {
  return ftorch::message.c_str() + ftorch::cause_offset;
}
