#include "distributed/buckets.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <cstdlib>

#include "core/simd.hpp"

namespace ftorch::distributed {
namespace {

constexpr int64_t kCacheLine = 64;

// Calls update(i) for each element of `flat`, which another core may have used last. Asking early
// for the right to write its cache lines more than doubles the speed.
template <class Real, class Update>
void claiming_ahead(const Real* flat, int64_t count, Update update) {
  constexpr int64_t kLine = kCacheLine / sizeof(Real), kAhead = 32 * kCacheLine;
  int64_t line = 0;
  for (; line + kLine <= count; line += kLine) {
    const auto* ahead =
        reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(flat + line) + kAhead);
#ifdef __x86_64__
    asm("prefetchw %a0" : : "p"(ahead));  // the builtin gives a plain prefetch without -mprfchw
#else
    __builtin_prefetch(ahead, 1);
#endif
#pragma omp simd
    for (int64_t i = 0; i < kLine; ++i) update(line + i);
  }
  for (; line < count; ++line) update(line);
}

enum class Move { kPack, kUnpack, kAddToBoth };

template <Move kMove, class Real>
void move_loop(Real* own, Real* flat, int64_t count, Real weight) {
  claiming_ahead(flat, count, [=](int64_t i) {
    if constexpr (kMove == Move::kPack) flat[i] = weight * own[i];
    if constexpr (kMove == Move::kUnpack) own[i] = flat[i];
    if constexpr (kMove == Move::kAddToBoth) own[i] = flat[i] += weight * own[i];
  });
}

template <class Real>
void add_loop(Real* total, const Real* flat, int64_t count) {
  claiming_ahead(flat, count, [=](int64_t i) { total[i] += flat[i]; });
}

bool says_it_takes_gpu_memory(const Communicator& ranks) {
  for (const char* name :
       {"MPIX_Query_cuda_support", "MPIX_Query_rocm_support", "MPIX_Query_hip_support"}) {
    const auto query = reinterpret_cast<int (*)()>(ranks.symbol(name));
    if (query && query() == 1) return true;
  }
  const char* cray = std::getenv("MPICH_GPU_SUPPORT_ENABLED");
  return cray && std::atoi(cray) == 1;
}

}  // namespace

// The elements of the host tensors of one kind, end to end.
template <class Real>
class Buckets::Elements {
 public:
  explicit Elements(std::span<const at::Tensor> tensors) {
    for (const at::Tensor& tensor : tensors) {
      if (!tensor.is_cpu() || tensor.scalar_type() != c10::CppTypeToScalarType<Real>()) continue;
      parts_.push_back({tensor.mutable_data_ptr<Real>(), size_, size_ + tensor.numel()});
      size_ += tensor.numel();
    }
  }

  int64_t size() const { return size_; }

  // Between elements [begin, end) and the start of `flat`.
  template <Move kMove>
  void move(int64_t begin, int64_t end, Real* flat, Real weight = 1) const {
    static const auto loop = simd::widest<&move_loop<kMove, Real>>();
    for (auto part = std::ranges::upper_bound(parts_, begin, {}, &Part::end);
         part != parts_.end() && part->begin < end; ++part) {
      const int64_t first = std::max(begin, part->begin);
      loop(part->data + (first - part->begin), flat + (first - begin),
           std::min(end, part->end) - first, weight);
    }
  }

 private:
  struct Part {
    Real* data;
    int64_t begin, end;
  };

  c10::SmallVector<Part, 16> parts_;
  int64_t size_ = 0;
};

Buckets::Buckets(Communicator& ranks, const Options& options) : ranks_(ranks), options_(options) {
  constexpr int64_t kFitsInCache = 1 << 18;
  shared_bytes_ = std::clamp(options.bytes, kCacheLine, kFitsInCache) / kCacheLine * kCacheLine;
  if (options.shared_memory && ranks.size() > 1) {
    shared_ = SharedMemory::create(ranks, ranks.size() * shared_bytes_);
  }
  double unable = !says_it_takes_gpu_memory(ranks);
  ranks.sum({&unable, 1});
  mpi_takes_gpu_memory_ = unable == 0;
}

bool Buckets::takes_memory_of(at::Device device) const {
  return options_.device_buffers.value_or(device.is_cuda() && mpi_takes_gpu_memory_);
}

void Buckets::sum(std::span<const at::Tensor> tensors, double weight) {
  const bool loops_on_host = !takes_memory_of(at::kCPU);
  if (loops_on_host) {
    sum_on_host(tensors, static_cast<float>(weight));
    sum_on_host(tensors, weight);
  }
  std::vector<at::Tensor> bucket;
  int64_t bytes = 0;
  for (const at::Tensor& tensor : tensors) {
    const auto kind = tensor.scalar_type();
    const bool is_done =
        loops_on_host && tensor.is_cpu() && (kind == at::kFloat || kind == at::kDouble);
    if (is_done || tensor.numel() == 0) continue;
    at::Tensor flat = tensor.as_strided({tensor.numel()}, {1});
    if (flat.is_complex()) flat = at::view_as_real(flat).flatten();
    if (!bucket.empty() && (bytes >= options_.bytes || flat.dtype() != bucket[0].dtype() ||
                            flat.device().type() != bucket[0].device().type())) {
      sum_as_tensors(std::exchange(bucket, {}), weight);
      bytes = 0;
    }
    bytes += flat.nbytes();
    bucket.push_back(std::move(flat));
  }
  if (!bucket.empty()) sum_as_tensors(bucket, weight);
}

// For vectors on any device. Half precision is summed in real32.
void Buckets::sum_as_tensors(std::span<const at::Tensor> tensors, double weight) {
  const at::Device device = tensors[0].device();
  const auto kind = tensors[0].scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  std::vector<at::Tensor> parts;
  for (const at::Tensor& tensor : tensors) parts.push_back(tensor.to(device, kind));
  at::Tensor flat = at::cat(parts);
  if (takes_memory_of(device)) {
    flat.mul_(weight);
    // MPI knows nothing of streams. Open MPI takes device memory only in blocking reductions.
    if (const c10::impl::VirtualGuardImpl guard(device.type()); !device.is_cpu()) {
      guard.synchronizeStream(guard.getStream(device));
    }
    ranks_.start(FTORCH_LINK_SUM_AND_WAIT, 0, flat.mutable_data_ptr(), flat.numel(),
                 static_cast<int>(flat.element_size()));
  } else {
    flat = flat.cpu();
    kind == at::kDouble ? sum_on_host({&flat, 1}, weight)
                        : sum_on_host({&flat, 1}, static_cast<float>(weight));
    flat = flat.to(device);
  }
  for (int64_t offset = 0; const at::Tensor& tensor : tensors) {
    tensor.copy_(flat.narrow(0, std::exchange(offset, offset + tensor.numel()), tensor.numel()));
  }
}

template <class Real>
void Buckets::sum_on_host(std::span<const at::Tensor> tensors, Real weight) {
  const Elements<Real> elements(tensors);
  if (elements.size() == 0) return;
  shared_ ? sum_in_shared_memory(elements, weight) : sum_with_mpi(elements, weight);
}

// Packs and unpacks some buckets while others are under way.
template <class Real>
void Buckets::sum_with_mpi(const Elements<Real>& elements, Real weight) {
  const int64_t length = std::min<int64_t>(options_.bytes / sizeof(Real), elements.size());
  const int64_t count = (elements.size() + length - 1) / length;
  const int64_t slots = std::min<int64_t>(count, FTORCH_LINK_SLOTS);
  staging_.resize(std::max(staging_.size(), slots * length * sizeof(Real) / sizeof(double) + 1));
  const auto end_of = [&](int64_t bucket) {
    return std::min((bucket + 1) * length, elements.size());
  };
  for (int64_t next = 0; next < count + slots; ++next) {
    const auto slot = static_cast<int>(next % slots);
    Real* flat = reinterpret_cast<Real*>(staging_.data()) + slot * length;
    if (const int64_t oldest = next - slots; oldest >= 0) {
      ranks_.wait(slot);
      elements.template move<Move::kUnpack>(oldest * length, end_of(oldest), flat);
    }
    if (next >= count) continue;
    elements.template move<Move::kPack>(next * length, end_of(next), flat, weight);
    ranks_.start(FTORCH_LINK_SUM, slot, flat, end_of(next) - next * length, sizeof(Real));
  }
}

// Each rank adds up one slice of a bucket, where the next rank has put its share, and the others
// copy it from there. Working in place moves the fewest cache lines between cores.
template <class Real>
void Buckets::sum_in_shared_memory(const Elements<Real>& elements, Real weight) {
  static const auto add = simd::widest<&add_loop<Real>>();
  constexpr int64_t kLine = kCacheLine / sizeof(Real);
  const int64_t capacity = shared_bytes_ / sizeof(Real), own = ranks_.rank(), size = ranks_.size();
  for (int64_t base = 0; base < elements.size(); base += capacity) {
    const int64_t length = std::min(capacity, elements.size() - base);
    const int64_t slice = (length + size * kLine - 1) / (size * kLine) * kLine;
    const auto begin = [&](int64_t adder) { return base + std::min(adder * slice, length); };
    const auto share = [&](int64_t giver, int64_t adder) {
      return static_cast<Real*>(shared_->data()) + giver % size * capacity + (begin(adder) - base);
    };
    shared_->wait();  // for those who still read the last sums
    for (int64_t rank = 0; rank < size; ++rank) {
      if (rank == own) continue;
      elements.template move<Move::kPack>(begin(rank), begin(rank + 1), share(own, rank), weight);
    }
    shared_->arrive();
    shared_->wait();
    Real* const total = share(own + 1, own);
    for (int64_t giver = own + 2; giver < own + size; ++giver) {
      add(total, share(giver, own), begin(own + 1) - begin(own));
    }
    elements.template move<Move::kAddToBoth>(begin(own), begin(own + 1), total, weight);
    shared_->arrive();
    shared_->wait();
    // Each starts at another slice.
    for (int64_t turn = 1; turn < size; ++turn) {
      const int64_t rank = (own + turn) % size;
      elements.template move<Move::kUnpack>(begin(rank), begin(rank + 1), share(rank + 1, rank));
    }
    shared_->arrive();
  }
}

}  // namespace ftorch::distributed
