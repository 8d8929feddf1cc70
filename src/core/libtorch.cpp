#include "core/libtorch.hpp"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/headeronly/version.h>

#include <filesystem>

#include "core/devices.hpp"
#include "core/error.hpp"

namespace ftorch {
namespace {

void check_version() {
  const uint64_t loaded = aoti_torch_abi_version();
  const auto major = static_cast<int>(loaded >> 56);
  const auto minor = static_cast<int>(loaded >> 48 & 0xff);
  if (major == TORCH_VERSION_MAJOR && minor == TORCH_VERSION_MINOR) return;
  fail(FTORCH_TORCH_ERROR, "ftorch-optim was built against torch ", TORCH_VERSION, ", but torch ",
       major, ".", minor, " is loaded; rebuild it against that torch");
}

std::filesystem::path torch_cpu_path() {
  Dl_info library;
  return dladdr(reinterpret_cast<void*>(&aoti_torch_abi_version), &library) ? library.dli_fname
                                                                            : "";
}

// This cannot wait for the first request for a GPU: libtorch asks once which ones it has.
void load_gpu_libraries() {
  const auto folder = torch_cpu_path().parent_path();
  constexpr std::pair<const char*, const char*> kLibrariesAndDrivers[] = {
      {"libtorch_cuda.so", "libcuda.so.1"},
      {"libtorch_hip.so", nullptr},
      {"libtorch_xpu.so", nullptr},
  };
  for (const auto& [library, driver] : kLibrariesAndDrivers) {
    // Loading takes seconds, so a node without the driver skips it.
    if (std::filesystem::exists(folder / library) && dlopen(driver, RTLD_LAZY)) {
      dlopen((folder / library).c_str(), RTLD_LAZY);
    }
  }
}

}  // namespace

void prepare_libtorch() {
  [[maybe_unused]] static const bool prepared = [] {
    check_version();
    load_gpu_libraries();
    return true;
  }();
}

void* libtorch_symbol(const char* name) {
  static void* const library = dlopen(torch_cpu_path().c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlsym(library, name) : nullptr;
}

c10::Device available_device(const ftorch_device* device) {
  const auto [code, index] = required(device, "device");
  if (code == FTORCH_CPU) {
    FTORCH_REQUIRE(index == FTORCH_ABSENT || index == 0, "device_index is ", index,
                   ", but the CPU is a single device");
    return c10::kCPU;
  }
  const int count = device_count(code);
  const auto type = static_cast<c10::DeviceType>(code);
  const auto name = c10::DeviceTypeName(type);
  FTORCH_REQUIRE(count > 0, "no ", name, " device is available: the machine has none, or this ",
                 "libtorch was built without ", name);
  FTORCH_REQUIRE(index >= FTORCH_ABSENT && index < count, "device_index is ", index, ", but the ",
                 name, " devices are numbered 0 to ", count - 1);
  return {type, static_cast<c10::DeviceIndex>(index == FTORCH_ABSENT ? 0 : index)};
}

}  // namespace ftorch
