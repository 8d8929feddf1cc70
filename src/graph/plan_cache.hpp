// A bounded set of plans for one function, by the layouts and kinds of its arguments.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace ftorch::graph {

class PlannedFunction;

// The switch for the whole process.
inline std::atomic<bool> plans_enabled = true;

// Safe to share between threads.
class PlanCache {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Record = c10::function_ref<std::shared_ptr<const PlannedFunction>(const Tensors&)>;

  // The results through a plan, or nothing if the caller should run eagerly. `mode` is whatever
  // else the function depends on.
  std::optional<Tensors> run(Tensors arguments, int64_t mode, Record record);

  void clear();

  // What the last call did: "plan", or "eager (reason)".
  std::string path() const;

 private:
  using Key = c10::SmallVector<int64_t, 96>;
  struct Entry {
    Key key;
    int64_t last_call = 0;
    std::shared_ptr<const PlannedFunction> plan;
    std::string refusal;
  };

  Entry* find_or_add(const Key& key);
  std::shared_ptr<const PlannedFunction> choose(const Tensors& arguments, int64_t mode,
                                                Record record);

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  int64_t calls_ = 0;
  std::string eager_reason_ = "it has not run yet";
};

}  // namespace ftorch::graph
