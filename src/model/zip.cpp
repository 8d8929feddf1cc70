#include "model/zip.hpp"

#include <filesystem>

#include "core/checksum.hpp"
#include "core/error.hpp"

namespace ftorch {
namespace {

// Weights hardly compress, so an archive that unpacks to more than this is no model.
constexpr uint64_t kMostExpansion = 20, kRoomForCode = 64 << 20;

uint32_t word_at(std::ifstream& file, uint64_t position) {
  uint32_t word = 0;  // little-endian, as libtorch needs its hosts to be
  file.seekg(static_cast<std::streamoff>(position)).read(reinterpret_cast<char*>(&word), 4);
  return word;
}

}  // namespace

Zip::Zip(const std::string& path) {
  try {
    reader_.emplace(path);
  } catch (const std::exception&) {
    fail(FTORCH_FILE_ERROR, "it is truncated, damaged or not a model file");
  }
  uint64_t room = kMostExpansion * std::filesystem::file_size(path) + kRoomForCode;
  for (const std::string& name : names()) {
    const uint64_t size = reader_->getRecordSize(name);
    FTORCH_REQUIRE(size <= room, "it claims to unpack to more than ", kMostExpansion,
                   " times its size");
    room -= size;
  }
  std::ifstream file(path, std::ios::binary);
  for (const std::string& name : names()) check_record(file, name);
}

// libtorch's reader skips the checksums. The offsets are those of the zip format's local header.
void Zip::check_record(std::ifstream& file, const std::string& name) {
  const uint64_t header = reader_->getRecordHeaderOffset(name);
  const uint64_t start = reader_->getRecordOffset(name), size = reader_->getRecordSize(name);
  const uint32_t flags_and_method = word_at(file, header + 6);
  if (flags_and_method >> 16 != 0) return;  // compressed, as only code is
  constexpr uint32_t kSumFollowsData = 8, kDescriptorMark = 0x08074b50;
  uint32_t stated = word_at(file, flags_and_method & kSumFollowsData ? start + size : header + 14);
  if (flags_and_method & kSumFollowsData && stated == kDescriptorMark) {
    stated = word_at(file, start + size + 4);
  }
  if (stated == 0) return;  // PyTorch can be told to leave it out
  std::vector<char> block(std::min<uint64_t>(size, 1 << 20));
  uint32_t sum = 0;
  file.seekg(static_cast<std::streamoff>(start));
  for (uint64_t left = size; left > 0 && file;) {
    const uint64_t count = std::min<uint64_t>(left, block.size());
    file.read(block.data(), static_cast<std::streamsize>(count));
    sum = crc32(block.data(), count, sum);
    left -= count;
  }
  FTORCH_REQUIRE(file && sum == stated, "it is damaged: the checksum of ", name, " is wrong");
}

c10::Storage Zip::read(const std::string& name) {
  FTORCH_REQUIRE(has(name), "it has no ", name);
  auto [bytes, size] = reader_->getRecord(name);
  return {c10::Storage::use_byte_size_t(), size, std::move(bytes)};
}

std::string Zip::read_text(const std::string& name) {
  const c10::Storage bytes = read(name);
  return {static_cast<const char*>(bytes.data()), bytes.nbytes()};
}

}  // namespace ftorch
