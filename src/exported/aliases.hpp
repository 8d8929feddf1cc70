// Which views of an exported graph may be copies.
//
// The exporter drops `contiguous()` wherever the example was contiguous. With another layout or
// device, a `view` that follows may then be impossible. A copy gives the same result, unless the
// graph goes on to write through the view or into its source.
#pragma once

#include <map>
#include <memory>
#include <vector>

namespace ftorch::exported {

// Is told of the graph's nodes in order. Values are named by their slots.
class Aliases {
 public:
  void add_alias(size_t slot, size_t source) { roots_[slot] = root_of(source); }

  // The answer is final once the whole graph has been seen.
  std::shared_ptr<const bool> may_copy(size_t source) {
    return answers_[root_of(source)].emplace_back(std::make_shared<bool>(true));
  }

  void add_write(size_t slot) {
    for (const auto& answer : std::exchange(answers_[root_of(slot)], {})) *answer = false;
  }

 private:
  size_t root_of(size_t slot) const { return roots_.contains(slot) ? roots_.at(slot) : slot; }

  std::map<size_t, size_t> roots_;
  std::map<size_t, std::vector<std::shared_ptr<bool>>> answers_;
};

}  // namespace ftorch::exported
