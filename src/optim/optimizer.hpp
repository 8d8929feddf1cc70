// Parameters, their state, and the step over them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "optim/algorithm.hpp"
#include "tensor/cell.hpp"

namespace ftorch::optim {

class Optimizer final : public Object {
 public:
  static constexpr ObjectType kType{"an optimizer"};

  Optimizer(int32_t algorithm, std::span<Cell* const> parameters,
            std::span<const ftorch_option> options);

  // Skips parameters that have no gradient.
  void step();
  void zero_grad();
  at::Tensor state(const Cell& parameter, std::string_view name);

 private:
  struct Entry {
    Parameter parameter;
    State state;
  };

  void prepare_state(Entry& entry) const;
  bool can_fuse(const at::Tensor& variable, const at::Tensor& gradient) const;
  void queue_on_host(Entry& entry, const at::Tensor& gradient);
  void run_on_host() const;

  std::unique_ptr<Algorithm> algorithm_;
  std::vector<Entry> entries_;
  bool fused_ = true;
  // Members only so that steps reuse their memory.
  std::vector<HostUpdate> host_updates_;
  std::vector<Entry*> host_entries_;
};

}  // namespace ftorch::optim
