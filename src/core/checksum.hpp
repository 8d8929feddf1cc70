#pragma once

#include <cstddef>
#include <cstdint>

namespace ftorch {

// The CRC-32 of zip files, continuing from that of the bytes before.
uint32_t crc32(const void* bytes, size_t count, uint32_t so_far);

}  // namespace ftorch
