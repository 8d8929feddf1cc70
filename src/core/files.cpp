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

// Where the system allows it, a new file has no name until it is complete, so a process that is
// killed leaves nothing behind. Returns -1 elsewhere.
int open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
#endif
  return -1;
}

// A link cannot replace a file, so it waits beside the target to be renamed. One that is already
// waiting is complete too: its writer was killed, or is about to do the same.
bool put_in_place(int unnamed, const fs::path& target) {
  const std::string link = c10::str("/proc/self/fd/", unnamed);
  const fs::path waiting = target.parent_path() / c10::str(".ftorch-", getuid(), "-",
                                                           hash_value(target.filename()), ".new");
  const auto move = [&] {
    return std::rename(waiting.c_str(), target.c_str()) == 0 || errno == ENOENT;
  };
  while (linkat(AT_FDCWD, link.c_str(), AT_FDCWD, waiting.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    if (errno != EEXIST || !move()) return false;
  }
  return move();
}

}  // namespace

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail_on("open", path, system_reason());
  if (!fs::is_regular_file(path)) fail_on("open", path, "it is not a regular file");
}

void read_file(const std::string& path, c10::function_ref<void(uint64_t, ReadBytes)> consume) {
  require_readable(path);
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) fail_on("open", path, system_reason());
  const auto clean_up = c10::make_scope_exit([&] { std::fclose(file); });
  struct stat status;
  if (fstat(fileno(file), &status) != 0) fail_on("read", path, system_reason());
  consume(status.st_size, [&](void* bytes, size_t count) {
    if (std::fread(bytes, 1, count, file) == count) return;
    fail_on("read", path, std::ferror(file) ? system_reason() : "it ends too soon");
  });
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
  const int unnamed = open_unnamed(target.parent_path());
  std::FILE* file = unnamed >= 0 ? fdopen(unnamed, "wb") : std::fopen(temporary.c_str(), "wbxe");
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
      !(unnamed >= 0 ? put_in_place(unnamed, target)
                     : std::rename(temporary.c_str(), target.c_str()) == 0)) {
    fail_on("write", path, system_reason());
  }
  // Makes the rename itself durable, on the file systems that allow it.
  if (const int folder = open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

}  // namespace ftorch
