// ABI: what Fortran variables need in order to behave as values. pages/architecture.md explains
// which compiler behaviour each function answers.
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "core/guard.hpp"
#include "ftorch/fortran.h"
#include "tensor/cell.hpp"

using namespace ftorch;

namespace {

struct Displaced {
  void* handle = nullptr;
  void* replacement = nullptr;
  std::thread::id thread = std::this_thread::get_id();
};

thread_local bool has_displaced = false;

// Never destroyed, because Fortran may finalize variables after C++ has run its destructors.
struct Tables {
  std::mutex mutex;
  std::map<const void*, Displaced> displaced;
  std::set<std::vector<int64_t>> interned;
};

Tables& tables() {
  static Tables& instance = *new Tables;
  return instance;
}

// The object that the target names after the assignment, if any.
std::shared_ptr<Object> assigned(Object* target, const void* source_handle, bool source_expires) {
  Object* source = handles::find(source_handle);
  const bool is_tensor =
      (source ? source : target) != nullptr && (source ? source : target)->type() == &Cell::kType;
  auto* cell = is_tensor ? static_cast<Cell*>(target) : nullptr;
  if (source == nullptr) {
    // A type that holds an unconstructed object must be copyable, so that alone is no error.
    if (source_handle == nullptr && !(cell && cell->keeps_its_form())) return nullptr;
    handles::fail_lookup(source_handle, Cell::kType, "the right-hand side");
  }
  FTORCH_REQUIRE(!target || target->type() == source->type(), "the two sides differ in type");
  if (!is_tensor) {
    refuse_replay("assigns an object other than a tensor");
    return source->shared_from_this();
  }
  auto result = cell ? share(*cell) : std::make_shared<Cell>();
  result->assign(static_cast<Cell&>(*source), source_expires);
  return result;
}

}  // namespace

ftorch_status ftorch_fortran_assign(void** target, void* source, bool source_expires,
                                    bool keep_former) {
  return replayable_guard(__func__, [&] {
    void* const former = required(target, "target");
    Object* object = handles::find(former);
    std::shared_ptr<Object> former_value;
    if (keep_former && object && object->type() == &Cell::kType) {
      const auto& cell = static_cast<Cell&>(*object);
      // Copying the array at every `y = a*b` is too dear, so there the old handle goes stale.
      keep_former = !source_expires || !(cell.array() || cell.is_parameter());
      if (keep_former) former_value = cell.snapshot();
    }
    auto result = assigned(object, source, source_expires);
    *target = result ? handles::create(std::move(result)) : nullptr;
    if (source_expires) ftorch_fortran_abandon(source);
    if (!keep_former) return handles::release(former);
    handles::stop_counting(former);
    if (former_value) handles::redirect(former, std::move(former_value));
    handles::set_dependent(former, nullptr);
    handles::set_dependent(source_expires ? source : *target, former);
  });
}

void ftorch_fortran_displace(void* handle, const void* variable, void* replacement) {
  void* unclaimed = handle;
  replayable_guard(__func__, [&] {
    const Object* object = handles::find(handle);
    if (!object || object->type() != &Cell::kType || !handles::find(replacement)) return;
    const std::lock_guard lock(tables().mutex);
    unclaimed = std::exchange(tables().displaced[variable], {handle, replacement}).handle;
    handles::stop_counting(handle);
    has_displaced = true;
  });
  handles::release(unclaimed);
}

void* ftorch_fortran_reclaim(const void* variable, void* replacement) {
  const std::lock_guard lock(tables().mutex);
  const auto found = tables().displaced.find(variable);
  if (found == tables().displaced.end() || found->second.replacement != replacement) return nullptr;
  return tables().displaced.extract(found).mapped().handle;
}

void ftorch_fortran_release_displaced() {
  if (!std::exchange(has_displaced, false)) return;
  std::vector<void*> unclaimed;
  {
    const std::lock_guard lock(tables().mutex);
    std::erase_if(tables().displaced, [&](const auto& entry) {
      const bool is_ours = entry.second.thread == std::this_thread::get_id();
      if (is_ours) unclaimed.push_back(entry.second.handle);
      return is_ours;
    });
  }
  // Outside the lock, since a release can run the finalizers of a user's context.
  for (void* handle : unclaimed) handles::release(handle);
}

void ftorch_fortran_abandon(void* handle) {
  // The original may yet be in use, as a dummy argument. If so it comes by again and stays young.
  thread_local std::array<void*, 8> youngest_first{};
  if (!handles::find(handle)) return;
  handles::stop_counting(handle);
  void* moved = handle;
  for (void*& place : youngest_first) {
    std::swap(place, moved);
    if (moved == handle || !handles::find(moved)) return;
  }
  handles::release(moved);
}

ftorch_status ftorch_fortran_intern(const int64_t values[], int32_t count, const int64_t** copy) {
  return replayable_guard(__func__, [&] {
    const auto given = required(values, count, "values");
    std::vector<int64_t> list(given.begin(), given.end());
    list.push_back(0);  // so that an empty list has an address too
    const std::lock_guard lock(tables().mutex);
    required(copy, "copy") = tables().interned.insert(std::move(list)).first->data();
  });
}
