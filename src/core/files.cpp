#include "core/files.hpp"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "core/error.hpp"

namespace ftorch {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const char* action, const std::string& path, const std::string& reason) {
  fail(FTORCH_FILE_ERROR, "cannot ", action, " '", path, "': ", reason);
}

std::string system_reason(int code = errno) {
  return std::generic_category().message(code);
}

}  // namespace

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail_on("open", path, system_reason());
  if (!fs::is_regular_file(path)) fail_on("open", path, "it is not a regular file");
}

void replace_file(const std::string& path, c10::function_ref<void(WriteBytes)> produce) {
  if (path.empty()) fail_on("write", path, "the file name is empty");
  const fs::path target = fs::weakly_canonical(fs::absolute(path));  // writes through a link
  struct stat existing;
  const bool exists = stat(target.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) fail_on("write", path, "it is not a regular file");
  if (exists && access(target.c_str(), W_OK) != 0) fail_on("write", path, system_reason());

  const fs::path temporary =
      target.parent_path() / c10::str(".ftorch-", getpid(), "-", std::random_device()(), ".tmp");
  std::FILE* file = std::fopen(temporary.c_str(), "wbxe");
  if (file == nullptr) fail_on("write", path, system_reason());
  const auto clean_up = c10::make_scope_exit([&] {
    std::fclose(file);
    unlink(temporary.c_str());
  });
  if (exists) fchmod(fileno(file), existing.st_mode & 0777);

  int write_error = 0;
  produce([&](const void* bytes, size_t count) {
    if (write_error == 0 && std::fwrite(bytes, 1, count, file) != count) write_error = errno;
  });
  if (write_error != 0) fail_on("write", path, system_reason(write_error));
  if (std::fflush(file) != 0 || fsync(fileno(file)) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    fail_on("write", path, system_reason());
  }
  // Makes the rename itself durable, on the file systems that allow it.
  if (const int folder = open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

}  // namespace ftorch
