#include "core/guard.hpp"

#include <cstring>

#include "core/error.hpp"
#include "core/float_env.hpp"
#include "core/libtorch.hpp"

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

}  // namespace

ftorch_status guard(const char* function, c10::function_ref<void()> body) noexcept {
  const TrapsOff traps_off;
  try {
    prepare_libtorch();
    body();
    return FTORCH_OK;
  } catch (const std::exception& exception) {
    return record(function, exception);
  } catch (...) {
    return record(function, std::bad_exception());
  }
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
