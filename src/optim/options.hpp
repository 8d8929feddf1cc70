// Named, checked settings. Flags, integers and choices are all held as doubles.
#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "ftorch/optim.h"

namespace ftorch::optim {

// The value of an option that has no default, or one that depends on others.
constexpr double kUnset = std::numeric_limits<double>::quiet_NaN();

struct Range {
  bool (*contains)(double value);  // false for NaN
  const char* description;

  void require(std::string_view name, double value) const {
    FTORCH_REQUIRE(contains(value), name, " must be ", description, ", not ", value);
  }
};

inline bool is_count(double x) {
  return x >= 0 && x <= 0x1p53 && x == std::floor(x);
}

constexpr Range kFinite{[](double x) { return std::isfinite(x); }, "finite"};
constexpr Range kNonNegative{[](double x) { return std::isfinite(x) && x >= 0; },
                             "finite and at least 0"};
constexpr Range kPositive{[](double x) { return std::isfinite(x) && x > 0; }, "finite and above 0"};
constexpr Range kBelowOne{[](double x) { return x >= 0 && x < 1; }, "at least 0 and below 1"};
constexpr Range kFraction{[](double x) { return x >= 0 && x <= 1; }, "from 0 to 1"};
constexpr Range kFlag{[](double x) { return x == 0 || x == 1; }, "0 or 1"};
constexpr Range kCount{is_count, "a whole number of at least 0"};
constexpr Range kPositiveCount{[](double x) { return is_count(x) && x >= 1; },
                               "a whole number of at least 1"};

using Choices = std::vector<const char*>;

class Option {
 public:
  Option(const char* name, double& value, Range range)
      : name_(name), value_(&value), range_(range) {}
  // The value is the position of the choice.
  Option(const char* name, double& value, Choices choices)
      : name_(name), value_(&value), choices_(std::move(choices)) {}
  // Setting it appends.
  Option(const char* name, std::vector<double>& list, Range range)
      : name_(name), list_(&list), range_(range) {}

  const char* name() const { return name_; }
  double get() const { return *value_; }
  bool is_set() const { return list_ || !std::isnan(*value_); }
  void check(double value) const;
  void set(double value) const;
  void choose(std::string_view choice) const;

 private:
  const char* name_;
  double* value_ = nullptr;
  std::vector<double>* list_ = nullptr;
  Range range_ = kCount;
  Choices choices_;
};
using Options = std::vector<Option>;

inline Options operator+(Options left, const Options& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// These fail for an unknown name, and list the known ones.
Option find_option(const Options& options, std::string_view name);
void set_options(const Options& options, std::span<const ftorch_option> given);

}  // namespace ftorch::optim
