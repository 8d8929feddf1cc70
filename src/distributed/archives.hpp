// Archives on their way between ranks.
#pragma once

#include "archive/archive.hpp"
#include "distributed/communicator.hpp"

namespace ftorch::distributed {

std::string to_bytes(const Archive& archive);

// Of the kind, the shape and the bits of the elements, whatever the strides and the device.
uint64_t checksum(const at::Tensor& tensor);

// Collective. Gives every rank the archive that `make` returns on rank 0.
Archive broadcast(Communicator& ranks, const char* call, c10::function_ref<Archive()> make);

}  // namespace ftorch::distributed
