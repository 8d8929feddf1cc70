// An archive as a safetensors file with a format version and a checksum.
#pragma once

#include <span>

#include "archive/archive.hpp"
#include "core/files.hpp"

namespace ftorch {

void write_archive(const Archive& archive, WriteBytes write);
// Replaces the file in one step.
void write_archive(const Archive& archive, const std::string& path);

// These check the whole of what they read. The tensors are on the host and row-major.
Archive read_archive(const std::string& path);
Archive read_archive(std::span<const char> bytes);

}  // namespace ftorch
