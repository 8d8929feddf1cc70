#include "core/cuda.hpp"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "core/error.hpp"

namespace ftorch::cuda {
namespace {

// A mangled name fixes the types of the arguments, so a release that changes them has no match.
template <class Function>
Function* find(const char* name) {
  static void* const library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  return library ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

// at::cuda::CUDAGraph, which takes a few hundred bytes.
struct alignas(64) Room {
  std::byte bytes[4096];
};

struct Methods {
  void (*construct)(void*, bool) = find<void(void*, bool)>("_ZN2at4cuda9CUDAGraphC1Eb");
  void (*destroy)(void*) = find<void(void*)>("_ZN2at4cuda9CUDAGraphD1Ev");
  void (*begin)(void*, c10::MempoolId_t, int) = find<void(void*, c10::MempoolId_t, int)>(
      "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode");
  void (*end)(void*) = find<void(void*)>("_ZN2at4cuda9CUDAGraph11capture_endEv");
  void (*replay)(void*) = find<void(void*)>("_ZN2at4cuda9CUDAGraph6replayEv");
  void (*drop_workspaces)(void*) =  // newer than 2.11
      find<void(void*)>("_ZN2at4cuda30clearCublasWorkspacesForStreamEP11CUstream_st");
};

const Methods& methods() {
  static const Methods found;
  return found;
}

// The default stream cannot be captured. Each stream that is used costs a cuBLAS workspace.
c10::Stream stream_for_capture(c10::Device device) {
  thread_local std::map<c10::DeviceIndex, c10::Stream> streams;
  const c10::impl::VirtualGuardImpl backend(device.type());
  return streams.try_emplace(device.index(), backend.getNewStream(device)).first->second;
}

}  // namespace

c10::Stream stream_from_handle(int64_t handle, c10::Device device) {
  constexpr int64_t kLegacyStream = 1;  // another name of the default one
  if (handle == 0 || handle == kLegacyStream) {
    return c10::impl::VirtualGuardImpl(device.type()).getDefaultStream(device);
  }
  static const auto from_external = find<c10::Stream(int64_t, c10::DeviceIndex)>(
      "_ZN3c104cuda21getStreamFromExternalEP11CUstream_sta");
  FTORCH_REQUIRE(from_external != nullptr, "this libtorch cannot take a caller's stream");
  return from_external(handle, device.index());
}

bool Graph::is_available() {
  const Methods& it = methods();
  return it.construct && it.destroy && it.begin && it.end && it.replay;
}

Graph::Graph(c10::Device device, c10::function_ref<void()> work) {
  static std::mutex one_at_a_time;  // as libtorch demands
  const std::lock_guard lock(one_at_a_time);
  const c10::impl::VirtualGuardImpl backend(device.type());
  const c10::Stream stream = stream_for_capture(device);
  const c10::StreamGuard on_its_own_stream(stream);
  backend.synchronizeDevice(device.index());
  // Nothing else frees the memory of earlier graphs, and a capture cannot once it has begun.
  c10::getDeviceAllocator(device.type())->emptyCache();

  auto room = std::make_unique<Room>();
  methods().construct(room.get(), /*keep_graph=*/false);
  graph_.reset(room.release(), [](Room* graph) {
    methods().destroy(graph);
    delete graph;
  });
  // A libtorch that has this function calls it as any graph ends, so graphs must not share one.
  if (methods().drop_workspaces) methods().drop_workspaces(backend.getStreamNativeHandle(stream));
  constexpr int kThreadLocalMode = 1;
  methods().begin(graph_.get(), {0, 0}, kThreadLocalMode);
  try {
    work();
  } catch (...) {
    methods().end(graph_.get());
    throw;
  }
  methods().end(graph_.get());
  stream.synchronize();  // the random state was set up there
}

void Graph::launch() const {
  methods().replay(graph_.get());
}

}  // namespace ftorch::cuda
