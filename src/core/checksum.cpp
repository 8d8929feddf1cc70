#include "core/checksum.hpp"

// libtorch installs this implementation, but doesn't export it.
#include <caffe2/serialize/crc_alt.h>

uint32_t ftorch::crc32(const void* bytes, size_t count, uint32_t so_far) {
  return crc32_fast(bytes, count, so_far);
}
