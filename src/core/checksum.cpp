#include "core/checksum.hpp"

#include <algorithm>

// libtorch installs this implementation, but doesn't export it.
#include <caffe2/serialize/crc_alt.h>

uint32_t ftorch::crc32(const void* bytes, size_t count, uint32_t so_far) {
  // It reads whole words, so the bytes before the first aligned one go apart.
  const size_t lead = std::min<size_t>(count, -reinterpret_cast<uintptr_t>(bytes) % 4);
  return crc32_fast(static_cast<const char*>(bytes) + lead, count - lead,
                    crc32_fast(bytes, lead, so_far));
}
