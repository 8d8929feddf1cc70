#include "step/watch.hpp"

#include "graph/recorder.hpp"

namespace ftorch::step {
namespace {

std::pair<uintptr_t, uintptr_t> extent_of(const Cell& cell) {
  if (cell.array()) return cell.array()->extent();
  const at::Tensor& value = cell.variable();
  if (!value.defined() || !graph::is_plain(value)) return {};
  return HostArray(value).extent();
}

int64_t version_of(const at::Tensor& value) {
  return value.defined() && !value.is_inference() ? value._version() : 0;
}

}  // namespace

bool may_overlap(const Cell& one, const Cell& other) {
  const auto first = extent_of(one), second = extent_of(other);
  return first.first < second.second && second.first < first.second;
}

Watch::Entry Watch::look_at(const Cell& cell) {
  return {cell.weak_from_this(), cell.array() ? cell.array()->read(at::kCPU) : at::Tensor(),
          version_of(cell.variable())};
}

void Watch::add(const Cell& cell) {
  if (!entries_.contains(&cell)) entries_.emplace(&cell, look_at(cell));
}

void Watch::check(const Cell& cell) const {
  const auto found = entries_.find(&cell);
  if (found == entries_.end()) return;
  if (cell.array() && !cell.array()->has_same_bits(found->second.copy)) {
    throw graph::Unplannable("the body's own code changes a bound array");
  }
  if (!cell.array() && version_of(cell.variable()) != found->second.version) {
    throw graph::Unplannable("the body changes a tensor through PyTorch");
  }
}

void Watch::check_all() const {
  for (const auto& [cell, entry] : entries_) {
    if (!entry.alive.expired()) check(*cell);
  }
}

void Watch::accept(const Cell& written) {
  if (const auto own = entries_.find(&written); own != entries_.end()) {
    own->second = look_at(written);
  }
  if (!written.array() && !written.is_parameter()) return;  // it was given new memory
  for (auto& [cell, entry] : entries_) {
    if (cell != &written && !entry.alive.expired() && may_overlap(*cell, written)) {
      entry = look_at(*cell);
    }
  }
}

void Watch::accept_all() {
  for (auto& [cell, entry] : entries_) {
    if (!entry.alive.expired()) entry = look_at(*cell);
  }
}

}  // namespace ftorch::step
