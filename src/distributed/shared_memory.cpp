#include "distributed/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace ftorch::distributed {

std::unique_ptr<SharedMemory> SharedMemory::create(Communicator& ranks, size_t bytes) {
  const size_t length = kReserved + bytes;
  std::string path;
  int file = -1;
  if (ranks.rank() == 0) {
    path = "/dev/shm/ftorch-XXXXXX";
    file = mkostemp(path.data(), O_CLOEXEC);
  }
  path = ranks.broadcast(file < 0 ? "" : path);
  if (ranks.rank() != 0) file = open(path.c_str(), O_RDWR | O_CLOEXEC);

  std::unique_ptr<SharedMemory> memory;
  // Reserving the pages now spares a bus error when the file system is full.
  if (file >= 0 && (ranks.rank() != 0 || posix_fallocate(file, 0, length) == 0)) {
    void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping != MAP_FAILED)
      memory = std::make_unique<SharedMemory>(mapping, length, ranks.size());
  }
  if (file >= 0) close(file);
  double failures = memory == nullptr;
  ranks.sum({&failures, 1});
  if (ranks.rank() == 0) unlink(path.c_str());
  return failures == 0 ? std::move(memory) : nullptr;
}

SharedMemory::~SharedMemory() {
  munmap(mapping_, length_);
}

void SharedMemory::arrive() {
  arrivals_ += users_;
  std::atomic_ref(*static_cast<uint64_t*>(mapping_)).fetch_add(1, std::memory_order_acq_rel);
}

void SharedMemory::wait() const {
  const std::atomic_ref counter(*static_cast<uint64_t*>(mapping_));
  wait_until([&] { return counter.load(std::memory_order_acquire) >= arrivals_; });
}

}  // namespace ftorch::distributed
