// Weighted sums of tensors over the ranks, in flat buckets.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "distributed/shared_memory.hpp"

namespace ftorch::distributed {

class Buckets {
 public:
  struct Options {
    int64_t bytes = 1 << 22;
    bool shared_memory = true;
    // Whether MPI is given a tensor's own memory. By default MPI is asked whether it can take it.
    std::optional<bool> device_buffers;
  };

  // Collective.
  Buckets(Communicator& ranks, const Options& options);

  // Collective. Replaces each tensor, in place, with the sum of weight * tensor over the ranks. The
  // tensors are dense, and all ranks agree on their kinds, strides and types of device.
  void sum(std::span<const at::Tensor> tensors, double weight);

 private:
  template <class Real>
  class Elements;

  template <class Real>
  void sum_on_host(std::span<const at::Tensor> tensors, Real weight);
  template <class Real>
  void sum_with_mpi(const Elements<Real>& elements, Real weight);
  template <class Real>
  void sum_in_shared_memory(const Elements<Real>& elements, Real weight);
  void sum_as_tensors(std::span<const at::Tensor> tensors, double weight);
  bool takes_memory_of(at::Device device) const;

  Communicator& ranks_;
  Options options_;
  bool mpi_takes_gpu_memory_;
  int64_t shared_bytes_;  // for each rank
  std::unique_ptr<SharedMemory> shared_;
  std::vector<double> staging_;
};

}  // namespace ftorch::distributed
