#include "core/error.hpp"

#include <c10/util/Exception.h>

#include <filesystem>
#include <new>
#include <string_view>

namespace ftorch {
namespace {

// Drops the C++ stack and the TorchScript traceback that libtorch wraps around a cause.
std::string without_traceback(std::string_view text) {
  if (text.find("Traceback of TorchScript") != text.npos) {
    constexpr std::string_view kLabel = "Error: ";
    const auto label = text.find(kLabel, text.rfind("<--- HERE"));
    if (label != text.npos) text.remove_prefix(label + kLabel.size());
  }
  text = text.substr(0, text.find("\nException raised from"));
  return std::string(text.substr(0, text.find_last_not_of(" \n") + 1));
}

}  // namespace

Error explain(const std::exception& exception) {
  if (const auto* ours = dynamic_cast<const Error*>(&exception)) return *ours;
  if (dynamic_cast<const std::bad_alloc*>(&exception)) {
    return {FTORCH_OUT_OF_MEMORY, "out of memory"};
  }
  if (dynamic_cast<const std::filesystem::filesystem_error*>(&exception)) {
    return {FTORCH_FILE_ERROR, exception.what()};
  }
  const auto* torch_error = dynamic_cast<const c10::Error*>(&exception);
  const std::string cause =
      without_traceback(torch_error ? torch_error->what_without_backtrace() : exception.what());
  // The CPU allocator throws a plain c10::Error.
  const bool out_of_memory = dynamic_cast<const c10::OutOfMemoryError*>(&exception) ||
                             cause.find("can't allocate memory") != cause.npos;
  return {out_of_memory ? FTORCH_OUT_OF_MEMORY : FTORCH_TORCH_ERROR, cause};
}

std::string ordinal(size_t position) {
  const size_t number = position + 1;
  const size_t last_digit = number / 10 % 10 == 1 ? 0 : number % 10;
  constexpr const char* kSuffixes[] = {"th", "st", "nd", "rd"};
  return std::to_string(number) + kSuffixes[last_digit < 4 ? last_digit : 0];
}

std::string counted(size_t count, const char* noun) {
  return c10::str(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace ftorch
