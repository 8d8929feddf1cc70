#include "graph/plan_cache.hpp"

#include <c10/core/GradMode.h>

#include <algorithm>

#include "core/error.hpp"
#include "graph/interceptor.hpp"
#include "graph/planned_function.hpp"

namespace ftorch::graph {
namespace {

constexpr size_t kMostEntries = 32;
// A plan gives up its place only after this many calls without it, so shapes cannot thrash.
constexpr int64_t kCallsUntilStale = 4096;

bool has_tangent(const at::Tensor& tensor) {
  return tensor._fw_grad(0).defined();
}

}  // namespace

std::optional<PlanCache::Tensors> PlanCache::run(Tensors arguments, int64_t mode, Record record) {
  const auto plan = choose(arguments, mode, record);
  if (!plan) return {};
  return (*plan)(std::move(arguments));
}

void PlanCache::clear() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

std::string PlanCache::path() const {
  const std::lock_guard lock(mutex_);
  return eager_reason_.empty() ? "plan" : "eager (" + eager_reason_ + ")";
}

std::shared_ptr<const PlannedFunction> PlanCache::choose(const Tensors& arguments, int64_t mode,
                                                         Record record) {
  const bool with_gradients = c10::GradMode::is_enabled();
  Key key{mode, with_gradients};
  for (const at::Tensor& argument : arguments) {
    key.append({static_cast<int64_t>(argument.key_set().raw_repr()),
                static_cast<int64_t>(argument.scalar_type()) + 256 * argument.dim(),
                argument.requires_grad()});
    key.append(argument.sizes().begin(), argument.sizes().end());
    key.append(argument.strides().begin(), argument.strides().end());
  }

  const std::lock_guard lock(mutex_);
  const auto eagerly = [&](std::string_view reason) {
    eager_reason_ = reason;
    return nullptr;
  };
  if (!plans_enabled) return eagerly("plans are switched off");
  if (has_pytorch_modes() || std::ranges::any_of(arguments, has_tangent))
    return eagerly("a PyTorch mode such as autocast is on");
  Entry* entry = find_or_add(key);
  if (entry == nullptr) return eagerly("the cache of plans is full");
  if (!entry->plan && entry->refusal.empty()) {
    // At first sight, so that a result never depends on how many calls came before it.
    try {
      entry->plan = record(arguments);
    } catch (const std::exception& exception) {
      // If the function itself failed, the eager call will say so.
      entry->refusal = explain(exception).what();
    }
  }
  eager_reason_ = entry->refusal;
  return entry->plan;
}

PlanCache::Entry* PlanCache::find_or_add(const Key& key) {
  ++calls_;
  auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) {
    if (entries_.size() < kMostEntries) {
      entry = entries_.emplace(entries_.end());
    } else {
      entry = std::ranges::min_element(entries_, {}, &Entry::last_call);
      if (entry->last_call + kCallsUntilStale > calls_) return nullptr;
      *entry = {};
    }
    entry->key = key;
  }
  entry->last_call = calls_;
  return &*entry;
}

}  // namespace ftorch::graph
