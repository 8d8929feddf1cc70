// ABI: choosing devices and streams.
#include "core/devices.hpp"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <charconv>
#include <cstdlib>

#include "core/cuda.hpp"
#include "core/error.hpp"
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "ftorch/devices.h"

namespace ftorch {
namespace {

std::string_view from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Slurm's comes last, since ranks that mpirun starts inherit it from their batch script.
int32_t rank_from_launcher() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                           "MV2_COMM_WORLD_LOCAL_RANK", "LOCAL_RANK", "SLURM_LOCALID"}) {
    const std::string_view text = from_environment(name);
    if (text.empty()) continue;
    int32_t rank = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
    FTORCH_REQUIRE(error == std::errc() && end == text.end() && rank >= 0, name, " is '", text,
                   "', which is not a rank");
    return rank;
  }
  return 0;
}

}  // namespace

const bool cpu_acts_as_device = from_environment("FTORCH_CPU_AS_DEVICE") == "1";

int device_count(int32_t code) {
  if (code == FTORCH_CPU) return 1;
  FTORCH_REQUIRE(code == FTORCH_CUDA || code == FTORCH_XPU || code == FTORCH_MPS,
                 "unknown device type ", code);
  const auto type = static_cast<c10::DeviceType>(code);
  // With no GPU, torch.export leaves a stand-in that claims to have several.
  if (type == c10::kCUDA && !at::detail::getCUDAHooks().hasCUDA()) return 0;
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::getDeviceGuardImpl(type)->deviceCount()
                                             : 0;
}

}  // namespace ftorch

using namespace ftorch;

ftorch_status ftorch_device_count(int32_t device_type, int32_t* count) {
  return replayable_guard(__func__, [&] { required(count, "count") = device_count(device_type); });
}

ftorch_status ftorch_best_device(const int32_t* optional_local_rank, ftorch_device* device) {
  return replayable_guard(__func__, [&] {
    const int32_t rank = optional_local_rank ? *optional_local_rank : rank_from_launcher();
    FTORCH_REQUIRE(rank >= 0, "local_rank must be 0 or more, not ", rank);
    for (const int32_t type : {FTORCH_CUDA, FTORCH_XPU, FTORCH_MPS, FTORCH_CPU}) {
      const int count = device_count(type);
      if (count == 0) continue;
      required(device, "device") = {type, rank % count};
      return;
    }
  });
}

ftorch_status ftorch_set_stream(int64_t stream, const ftorch_device* device) {
  return guard(__func__, [&] {
    const c10::Device chosen = available_device(device);
    FTORCH_REQUIRE(stream == 0 || chosen.is_cuda(), "only a CUDA device takes a stream, not ",
                   chosen);
    if (!chosen.is_cuda()) return;
    const c10::Stream next = cuda::stream_from_handle(stream, chosen);
    const c10::impl::VirtualGuardImpl backend(chosen.type());
    if (next == backend.getStream(chosen)) return;
    // Work on the new stream must see what the old one computed, which may be destroyed by now.
    backend.synchronizeDevice(chosen.index());
    backend.exchangeStream(next);
  });
}

ftorch_status ftorch_synchronize(const ftorch_device* device) {
  return guard(__func__, [&] {
    const c10::Device chosen = available_device(device);
    if (!chosen.is_cpu())
      c10::impl::VirtualGuardImpl(chosen.type()).getStream(chosen).synchronize();
  });
}
