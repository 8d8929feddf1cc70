#include "operations/formulas.hpp"

#include <ATen/ops/stack.h>

#include "core/devices.hpp"
#include "tensor/recording.hpp"

namespace ftorch {

void check_extremes(const at::Tensor& x, ExtremesCheck check) {
  Recording* recording = Recording::current();
  if (x.numel() == 0 || (recording && runs_host_loops(x.device()))) return;
  const auto [lowest, highest] = x.detach().aminmax();
  if (recording == nullptr) return check(lowest.item(), highest.item());
  recording->hand_over({at::stack({lowest, highest})}, {},
                       [check = std::move(check)](std::span<at::Tensor> found) {
                         const at::Tensor both = found[0].cpu();
                         check(both[0].item(), both[1].item());
                       });
}

}  // namespace ftorch
