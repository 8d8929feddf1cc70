#include "core/handles.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <utility>

namespace ftorch::handles {
namespace {

struct Slot {
  std::atomic<uint32_t> generation{0};  // odd while in use
  uint32_t next_free = 0;
  bool counted = false;
  std::shared_ptr<Object> object;
  const void* dependent = nullptr;
};

constexpr uint32_t kChunkSize = 1 << 12;
constexpr uint32_t kMostSlots = 1 << 28;
constexpr uint32_t kNoSlot = kMostSlots;

// Chunks never move and are never freed: lookups need no lock, and handles outlive static objects.
constinit std::array<std::atomic<Slot*>, kMostSlots / kChunkSize> chunks{};
constinit std::mutex mutex;
constinit uint32_t slots_used = 0;
constinit uint32_t first_free = kNoSlot;
constinit int64_t live_count = 0;

uint32_t index_of(const void* handle) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(handle));
}

Slot* live_slot(const void* handle) {
  const uint32_t index = index_of(handle);
  const auto generation = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(handle) >> 32);
  if (index >= kMostSlots || generation % 2 == 0) return nullptr;
  Slot* chunk = chunks[index / kChunkSize].load(std::memory_order_acquire);
  if (chunk == nullptr) return nullptr;
  Slot* slot = chunk + index % kChunkSize;
  return slot->generation.load(std::memory_order_acquire) == generation ? slot : nullptr;
}

void set_counted(Slot& slot, bool counted) {
  const int change = counted - std::exchange(slot.counted, counted);
  live_count += change;
  auto& names = slot.object->names;
  names.store(names.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

}  // namespace

void* create(std::shared_ptr<Object> object) {
  const std::lock_guard lock(mutex);
  const bool reuse = first_free != kNoSlot;
  const uint32_t index = reuse ? first_free : slots_used;
  if (index == kMostSlots) fail(FTORCH_OUT_OF_MEMORY, "all ", kMostSlots, " handles are in use");
  auto& chunk = chunks[index / kChunkSize];
  if (chunk.load() == nullptr) chunk.store(new Slot[kChunkSize]);
  Slot& slot = chunk.load()[index % kChunkSize];
  if (reuse) {
    first_free = slot.next_free;
  } else {
    ++slots_used;
  }
  slot.object = std::move(object);
  set_counted(slot, true);
  const uint32_t generation = slot.generation.load(std::memory_order_relaxed) + 1;
  slot.generation.store(generation, std::memory_order_release);
  return reinterpret_cast<void*>(uintptr_t{generation} << 32 | index);
}

void release(const void* handle) noexcept {
  if (handle == nullptr) return;
  set_dependent(handle, nullptr);
  std::shared_ptr<Object> destroyed_after_unlocking;
  const std::lock_guard lock(mutex);
  Slot* slot = live_slot(handle);
  if (slot == nullptr) return;
  slot->generation.store(slot->generation.load(std::memory_order_relaxed) + 1,
                         std::memory_order_release);
  set_counted(*slot, false);
  destroyed_after_unlocking = std::move(slot->object);
  slot->next_free = std::exchange(first_free, index_of(handle));
}

Object* find(const void* handle) noexcept {
  const Slot* slot = live_slot(handle);
  return slot ? slot->object.get() : nullptr;
}

void redirect(const void* handle, std::shared_ptr<Object> object) noexcept {
  if (Slot* slot = live_slot(handle)) slot->object = std::move(object);
}

void set_dependent(const void* handle, const void* dependent) noexcept {
  Slot* slot = live_slot(handle);
  release(slot ? std::exchange(slot->dependent, dependent) : dependent);
}

void stop_counting(const void* handle) noexcept {
  const std::lock_guard lock(mutex);
  if (Slot* slot = live_slot(handle)) set_counted(*slot, false);
}

void fail_lookup(const void* handle, const ObjectType& wanted, const std::string& role) {
  if (handle == nullptr) fail(FTORCH_BAD_HANDLE, role, " was never constructed, or was deleted");
  if (const Object* object = find(handle)) {
    fail(FTORCH_BAD_HANDLE, role, " is ", object->type()->noun, ", not ", wanted.noun);
  }
  fail(FTORCH_BAD_HANDLE, role, " is a stale copy: its original was deleted or assigned to since");
}

}  // namespace ftorch::handles

void ftorch_release(void* handle) {
  ftorch::handles::release(handle);
}

int64_t ftorch_live_handles() {
  const std::lock_guard lock(ftorch::handles::mutex);
  return ftorch::handles::live_count;
}
