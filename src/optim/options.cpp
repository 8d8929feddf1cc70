#include "optim/options.hpp"

#include <algorithm>
#include <cstring>

namespace ftorch::optim {

void Option::check(double value) const {
  range_.require(name_, value);
  FTORCH_REQUIRE(choices_.empty() || value < choices_.size(), name_, " must be one of ",
                 c10::Join(", ", choices_), ", not ", value);
}

void Option::set(double value) const {
  check(value);
  (list_ ? list_->emplace_back() : *value_) = value;
}

void Option::choose(std::string_view choice) const {
  const auto found = std::ranges::find(choices_, choice);
  FTORCH_REQUIRE(found != choices_.end(), name_, " must be ",
                 choices_.empty() ? range_.description : "one of " + c10::Join(", ", choices_),
                 ", not '", choice, "'");
  *value_ = found - choices_.begin();
}

Option find_option(const Options& options, std::string_view name) {
  std::vector<const char*> known;
  for (const Option& option : options) {
    if (name == option.name()) return option;
    known.push_back(option.name());
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown option '", name, "'; the options are ",
       c10::Join(", ", known));
}

void set_options(const Options& options, std::span<const ftorch_option> given) {
  for (const ftorch_option& setting : given) {
    const std::string_view text(setting.name, strnlen(setting.name, sizeof setting.name));
    const size_t equals = text.find('=');
    const Option option = find_option(options, text.substr(0, equals));
    equals == text.npos ? option.set(setting.value) : option.choose(text.substr(equals + 1));
  }
}

}  // namespace ftorch::optim
