// Where the ranks run, and what falls to each.
#pragma once

#include "distributed/communicator.hpp"

namespace ftorch::distributed {

struct Placement {
  int local_rank;
  bool is_one_node;
  // The most that every rank can use without sharing a core. One number for all, because the
  // rounding of libtorch's reductions depends on it.
  int threads;
};

// Collective.
Placement find_placement(Communicator& ranks);

}  // namespace ftorch::distributed
