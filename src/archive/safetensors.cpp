#include "archive/safetensors.hpp"

#include <ATen/ops/empty.h>
#include <c10/util/safe_numerics.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "archive/header.hpp"
#include "core/checksum.hpp"
#include "core/error.hpp"
#include "ftorch/core.h"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

using safetensors::Header;

static_assert(std::endian::native == std::endian::little);

constexpr const char* kFormat = "ftorch-optim checkpoint";
constexpr const char* kVersion = "1";
// The last tensor, and so the last bytes of the file: the CRC-32 of all those before.
constexpr const char* kChecksum = "checksum";
constexpr uint64_t kMostHeaderBytes = 32 << 20;

struct Kind {
  at::ScalarType kind;
  std::string_view dtype;
};
constexpr Kind kKinds[] = {{at::kBool, "BOOL"},  {at::kByte, "U8"},         {at::kChar, "I8"},
                           {at::kShort, "I16"},  {at::kInt, "I32"},         {at::kLong, "I64"},
                           {at::kHalf, "F16"},   {at::kBFloat16, "BF16"},   {at::kFloat, "F32"},
                           {at::kDouble, "F64"}, {at::kComplexFloat, "C64"}};

class Reader {
 public:
  Reader(std::string source, uint64_t size, ReadBytes read)
      : source_(std::move(source)), left_(size), read_(read) {}

  Archive read() {
    Header header = read_header();
    check_version(header);
    check_layout(header.items);
    Archive archive;
    for (const Header::Item& item : std::span(header.items).first(header.items.size() - 1)) {
      const at::Tensor value = at::empty(item.shape, kind_of(item));
      take(value.mutable_data_ptr(), value.nbytes());
      archive.put(item.name, value);
    }
    const uint32_t computed = checksum_;
    uint32_t saved = 0;
    take(&saved, sizeof saved);
    require(saved == computed, "is damaged: its checksum doesn't match its content");
    return archive;
  }

 private:
  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    if (!condition) fail(FTORCH_FILE_ERROR, source_, " ", parts...);
  }

  void take(void* bytes, uint64_t count) {
    require(count <= left_, "is truncated, or is not a checkpoint");
    if (count == 0) return;
    read_(bytes, count);
    left_ -= count;
    checksum_ = crc32(bytes, count, checksum_);
  }

  Header read_header() {
    char start[sizeof(uint64_t) + 1];
    take(start, sizeof start);
    const bool opens_json = start[sizeof(uint64_t)] == '{';
    const std::string_view magic(start, sizeof start);
    require(opens_json || !(magic.starts_with("PK\3\4") || magic.starts_with("\x80\2")),
            "was written by PyTorch; if it holds state_dicts, make a checkpoint of it with "
            "`ftorch-optim convert`");
    require(opens_json, "is not a checkpoint: it has no safetensors header");
    uint64_t length = 0;
    std::memcpy(&length, start, sizeof length);
    require(length >= 1 && length <= kMostHeaderBytes, "is damaged: its header claims ", length,
            " bytes, and the limit is ", kMostHeaderBytes);
    require(length - 1 <= left_, "is truncated: it ends inside its header");
    std::string json(length, '{');
    take(json.data() + 1, length - 1);
    try {
      return safetensors::from_json(json);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception&) {
      fail(FTORCH_FILE_ERROR, source_, " is damaged: its header cannot be parsed");
    }
  }

  void check_version(Header& header) const {
    require(header.metadata["format"] == kFormat,
            "is a safetensors file, but its header doesn't mark it as a checkpoint");
    require(header.metadata["version"] == kVersion, "has format version '",
            header.metadata["version"], "', and this library reads version ", kVersion);
  }

  // Sorts the items into the file's order. They must fill it exactly.
  void check_layout(std::vector<Header::Item>& items) const {
    std::ranges::sort(items, {}, &Header::Item::data_offsets);
    int64_t end = 0;
    for (const Header::Item& item : items) {
      const auto& offsets = item.data_offsets;
      uint64_t elements = 0, bytes = 0;
      require(item.shape.size() <= FTORCH_MAX_RANK &&
                  !c10::safe_multiplies_u64(item.shape, &elements) &&
                  !c10::mul_overflows(elements, uint64_t{at::elementSize(kind_of(item))}, &bytes) &&
                  offsets.size() == 2 && offsets[0] == end && offsets[1] >= end &&
                  static_cast<uint64_t>(offsets[1] - end) == bytes,
              "is damaged: the shape and place that its header gives '", item.name, "' disagree");
      end = offsets[1];
    }
    require(static_cast<uint64_t>(end) == left_,
            static_cast<uint64_t>(end) > left_ ? "is truncated" : "is damaged",
            ": its header describes ", end, " bytes of data, but there are ", left_);
    require(!items.empty() && items.back().name == kChecksum &&
                end - items.back().data_offsets[0] == sizeof checksum_,
            "is damaged: it doesn't end with a checksum");
  }

  at::ScalarType kind_of(const Header::Item& item) const {
    const Kind* found = std::ranges::find(kKinds, item.dtype, &Kind::dtype);
    require(found != std::end(kKinds), "is damaged: '", item.name, "' has the unknown dtype '",
            item.dtype, "'");
    return found->kind;
  }

  std::string source_;
  uint64_t left_;
  ReadBytes read_;
  uint32_t checksum_ = 0;
};

}  // namespace

void write_archive(const Archive& archive, WriteBytes write) {
  FTORCH_REQUIRE(!archive.contains(kChecksum), "the name '", kChecksum, "' is reserved");
  std::vector<std::pair<std::string, at::Tensor>> tensors(archive.tensors().begin(),
                                                          archive.tensors().end());
  // Widest first, which aligns every tensor for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& named) { return named.second.element_size(); });
  Header header{{{"format", kFormat}, {"version", kVersion}}, {}};
  int64_t end = 0;
  for (const auto& [name, value] : tensors) {
    const Kind* found = std::ranges::find(kKinds, value.scalar_type(), &Kind::kind);
    FTORCH_REQUIRE(found != std::end(kKinds) && value.dim() <= FTORCH_MAX_RANK, "'", name, "' is ",
                   describe(value), ", which a checkpoint cannot hold");
    const int64_t begin = std::exchange(end, end + value.numel() * value.element_size());
    header.items.push_back({name, std::string(found->dtype), value.sizes().vec(), {begin, end}});
  }
  header.items.push_back({kChecksum, "U8", {4}, {end, end + 4}});
  std::string json = safetensors::to_json(header);
  json.resize((json.size() + 7) / 8 * 8, ' ');
  const uint64_t length = json.size();
  FTORCH_REQUIRE(length <= kMostHeaderBytes, "the tensors' names and shapes take ", length,
                 " bytes, and the limit is ", kMostHeaderBytes);

  uint32_t checksum = 0;
  const auto append = [&](const void* bytes, size_t count) {
    if (count == 0) return;
    checksum = crc32(bytes, count, checksum);
    write(bytes, count);
  };
  append(&length, sizeof length);
  append(json.data(), json.size());
  for (const auto& [name, value] : tensors) {
    const at::Tensor plain = value.to_dense().cpu().resolve_conj().resolve_neg().contiguous();
    append(plain.const_data_ptr(), plain.nbytes());
  }
  write(&checksum, sizeof checksum);
}

void write_archive(const Archive& archive, const std::string& path) {
  replace_file(path, [&](WriteBytes write) { write_archive(archive, write); });
}

Archive read_archive(const std::string& path) {
  Archive archive;
  read_file(path, [&](uint64_t size, ReadBytes read) {
    archive = Reader("'" + path + "'", size, read).read();
  });
  return archive;
}

Archive read_archive(std::span<const char> bytes) {
  const char* next = bytes.data();
  const auto read = [&](void* destination, size_t count) {
    std::memcpy(destination, std::exchange(next, next + count), count);
  };
  return Reader("the array of bytes", bytes.size(), read).read();
}

}  // namespace ftorch
