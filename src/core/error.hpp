// The exception that the core throws, and the words that its messages share.
#pragma once

#include <c10/util/StringUtil.h>

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>

#include "ftorch/core.h"

namespace ftorch {

class Error : public std::runtime_error {
 public:
  Error(ftorch_status status, const std::string& cause)
      : std::runtime_error(cause), status_(status) {}
  ftorch_status status() const { return status_; }

 private:
  ftorch_status status_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ftorch_status status, const Parts&... parts) {
  throw Error(status, c10::str(parts...));
}

// A macro, so that the message is built only on failure.
#define FTORCH_REQUIRE(condition, ...)                  \
  do {                                                  \
    if (!(condition)) [[unlikely]] {                    \
      ::ftorch::fail(FTORCH_BAD_ARGUMENT, __VA_ARGS__); \
    }                                                   \
  } while (false)

// What any exception means to a user: its status, and its cause with no stack trace.
Error explain(const std::exception& exception);

// "1st" for position 0. It reads the same to 0-based and 1-based callers.
std::string ordinal(size_t position);

// "1 input", "2 inputs".
std::string counted(size_t count, const char* noun);

template <class T>
T& required(T* pointer, const char* name) {
  FTORCH_REQUIRE(pointer != nullptr, name, " is a null pointer");
  return *pointer;
}

template <class T>
std::span<T> required(T* items, int32_t count, const char* name) {
  FTORCH_REQUIRE(count >= 0, "the length of ", name, " is negative: ", count);
  FTORCH_REQUIRE(items != nullptr || count == 0, name, " is a null pointer");
  return {items, static_cast<size_t>(count)};
}

inline bool flag_or(ftorch_flag flag, bool fallback) {
  return flag == FTORCH_ABSENT ? fallback : flag != 0;
}

}  // namespace ftorch
