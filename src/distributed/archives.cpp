#include "distributed/archives.hpp"

#include "archive/safetensors.hpp"

namespace ftorch::distributed {

std::string to_bytes(const Archive& archive) {
  std::string bytes;
  write_archive(archive, [&](const void* part, size_t count) {
    bytes.append(static_cast<const char*>(part), count);
  });
  return bytes;
}

uint64_t checksum(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.to_dense().cpu().resolve_conj().resolve_neg().contiguous();
  Facts facts(/*spells_out=*/false);
  facts.add(dense.scalar_type());
  facts.add(dense.sizes());
  facts.add(std::string_view(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()));
  return facts.hash();
}

Archive broadcast(Communicator& ranks, const char* call, c10::function_ref<Archive()> make) {
  std::string bytes;
  ranks.meet(call, [&] {
    if (ranks.rank() == 0) bytes = to_bytes(make());
  });
  bytes = ranks.broadcast(std::move(bytes));
  Archive archive;
  ranks.meet(call, [&] { archive = read_archive(std::span<const char>(bytes)); });
  return archive;
}

}  // namespace ftorch::distributed
