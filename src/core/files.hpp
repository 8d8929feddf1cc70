// Reading and writing users' files.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace ftorch {

// Fails, with the system's reason, unless `path` is a regular file that can be read.
void require_readable(const std::string& path);

using ReadBytes = c10::function_ref<void(void* bytes, size_t count)>;

// Gives `consume` the file's size, and its bytes in order. Reading past the end fails.
void read_file(const std::string& path, c10::function_ref<void(uint64_t, ReadBytes)> consume);

using WriteBytes = c10::function_ref<void(const void* bytes, size_t count)>;

// Writes a temporary file, syncs it and renames it, so `path` is never left half written.
// WriteBytes never throws, since libtorch writes from destructors. A failure is reported at the
// end.
void replace_file(const std::string& path, c10::function_ref<void(WriteBytes)> produce);

}  // namespace ftorch
