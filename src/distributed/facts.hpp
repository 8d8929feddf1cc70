// Values that all ranks must agree on. Ranks compare only a hash, unless it differs.
#pragma once

#include <c10/util/ArrayRef.h>

#include <bit>
#include <charconv>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace ftorch::distributed {

// Prints as "2nd", so that no text is made for a fact that is only hashed.
struct Nth {
  size_t position;
  friend std::ostream& operator<<(std::ostream& out, Nth nth) {
    return out << ordinal(nth.position);
  }
};

class Facts {
 public:
  explicit Facts(bool spells_out) : spells_out_(spells_out) {}

  // The parts of `subject` name the value in a message.
  template <class Value, class... Parts>
  void add(const Value& value, const Parts&... subject) {
    mix(value);
    if (!spells_out_) [[likely]]
      return;
    subjects_.push_back(c10::str(subject...));
    if constexpr (std::is_same_v<Value, double>) {
      char digits[32];
      values_.emplace_back(digits, std::to_chars(digits, std::end(digits), value).ptr);
    } else {
      values_.push_back(c10::str(std::boolalpha, value));
    }
  }

  uint64_t hash() const { return hash_; }
  const std::vector<std::string>& subjects() const { return subjects_; }
  const std::vector<std::string>& values() const { return values_; }

 private:
  template <class Value>
  void mix(const Value& value) {
    if constexpr (std::is_same_v<Value, double>) {
      mix(std::bit_cast<uint64_t>(value));
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      hash_ = (hash_ ^ static_cast<uint64_t>(value)) * 0x9e3779b97f4a7c15;
      hash_ ^= hash_ >> 32;
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      mix(std::hash<std::string_view>()(value));
    } else {
      mix(value.size());
      for (const auto& element : value) mix(element);
    }
  }

  bool spells_out_;
  uint64_t hash_ = 1;
  std::vector<std::string> subjects_, values_;
};

}  // namespace ftorch::distributed
