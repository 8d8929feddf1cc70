// Memory that all the ranks of one node have mapped. Unlike an MPI window, it is freed without the
// other ranks, so an optimizer can be released at any time.
#pragma once

#include "distributed/communicator.hpp"

namespace ftorch::distributed {

class SharedMemory {
 public:
  // Collective. Null on all ranks if any of them can't have it.
  static std::unique_ptr<SharedMemory> create(Communicator& ranks, size_t bytes);
  SharedMemory(void* mapping, size_t length, int users)
      : mapping_(mapping), length_(length), users_(users) {}
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  void* data() const { return static_cast<char*>(mapping_) + kReserved; }
  // The halves of a barrier. MPI makes no progress in the wait, so the ranks must have met already.
  void arrive();
  void wait() const;

 private:
  static constexpr size_t kReserved = 4096;  // for the barrier's counter

  void* mapping_;
  size_t length_;
  int users_;
  uint64_t arrivals_ = 0;
};

}  // namespace ftorch::distributed
