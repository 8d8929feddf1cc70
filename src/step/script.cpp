#include "step/script.hpp"

#include <algorithm>

namespace ftorch::step {

std::string difference(const Script& before, const Script& after) {
  std::string found = graph::difference(before.trace, after.trace);
  for (size_t i = 0; i < before.segments.size() && found.empty(); ++i) {
    const Segment &was = before.segments[i], &is = after.segments[i];
    if (!std::ranges::equal(was.inputs, is.inputs, [](const Input& one, const Input& other) {
          return one.from == other.from && one.source == other.source && one.view == other.view;
        })) {
      return "it reads other tensors";
    }
    if (!std::ranges::equal(was.stores, is.stores, [](const Store& one, const Store& other) {
          return (one.cell == other.cell || other.is_new_cell) &&
                 one.had_history == other.had_history;
        })) {
      return "it stores into other tensors";
    }
    if (was.action.function != is.action.function) return "it makes other calls";
    if (was.action.objects != is.action.objects || was.action.numbers != is.action.numbers) {
      return "the arguments of " + is.action.function + " are others";
    }
  }
  return found;
}

}  // namespace ftorch::step
