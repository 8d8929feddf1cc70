// Handles: checkable names for the core's objects. A handle packs a slot and its generation, so a
// stale or mistyped one is an error and never a crash.
#pragma once

#include <atomic>
#include <memory>

#include "core/error.hpp"
#include "core/replay.hpp"

namespace ftorch {

// Each subclass of Object declares one, as `static constexpr ObjectType kType{"a tensor"}`.
struct ObjectType {
  const char* noun;
};

class Object : public std::enable_shared_from_this<Object> {
 public:
  explicit Object(const ObjectType& type) : type_(&type) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
  const ObjectType* type() const { return type_; }

  // How many of the user's variables name this object. Only the table of handles changes it.
  std::atomic<int> names = 0;

 private:
  const ObjectType* type_;
};

namespace handles {

void* create(std::shared_ptr<Object> object);
void release(const void* handle) noexcept;

// Null for a null or stale handle. Takes no lock.
Object* find(const void* handle) noexcept;

// Makes a handle that is no longer counted name another object.
void redirect(const void* handle, std::shared_ptr<Object> object) noexcept;

// Releases `dependent` along with `handle`, and the handle's earlier dependent now.
void set_dependent(const void* handle, const void* dependent) noexcept;

// Leaves a handle that no variable of the user's holds out of the live count.
void stop_counting(const void* handle) noexcept;

[[noreturn]] void fail_lookup(const void* handle, const ObjectType& wanted,
                              const std::string& role);

}  // namespace handles

// `role` names the argument in messages. A `position` says which one of a list it is.
template <class T>
T& lookup(const void* handle, const char* role, ptrdiff_t position = -1) {
  Object* object = handles::find(handle);
  if (object == nullptr || object->type() != &T::kType) [[unlikely]] {
    handles::fail_lookup(handle, T::kType,
                         "the " + (position < 0 ? role : ordinal(position) + " " + role));
  }
  if (CallRecorder::current) [[unlikely]]
    CallRecorder::current->use(*object);
  return static_cast<T&>(*object);
}

template <class T>
std::shared_ptr<T> share(T& object) {
  return std::static_pointer_cast<T>(object.shared_from_this());
}

template <class Handle>
void give_handle(Handle* destination, std::shared_ptr<Object> object) {
  Handle& handle = required(destination, "the new handle's address");
  handle = static_cast<Handle>(handles::create(std::move(object)));
}

}  // namespace ftorch
