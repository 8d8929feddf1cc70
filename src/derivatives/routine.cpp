#include "derivatives/routine.hpp"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "graph/interceptor.hpp"
#include "operations/operands.hpp"

namespace ftorch {

Routine::~Routine() {
  if (given_.release) given_.release(given_.context);
}

void Routine::run(ftorch_call& call) const {
  FTORCH_REQUIRE(given_.run != nullptr, role_, " is a null pointer");
  // To a recording, the routine is code of the user's like the body around it.
  std::optional<graph::Interceptor::Scope> unseen;
  if (CallRecorder::current) unseen.emplace(nullptr);
  given_.run(given_.context, &call);
  call.error[sizeof call.error - 1] = '\0';
  if (call.error[0] != '\0') fail(FTORCH_TORCH_ERROR, role_, " failed: ", std::string(call.error));
}

Tensors Routine::advance(const Tensors& state, int64_t step) const {
  std::vector<ftorch_tensor> handles(state.size());
  const auto release =
      c10::make_scope_exit([&] { std::ranges::for_each(handles, ftorch_release); });
  store_results(handles, state, /*are_new=*/true);
  ftorch_call call{};
  call.step = step;
  call.state = handles.data();
  call.state_count = static_cast<int32_t>(handles.size());
  run(call);
  return Loans::during([&](Loans& loans) {
    return read_all(call.state, call.state_count, "tensor of the state", loans);
  });
}

at::Tensor Routine::evaluate() const {
  ftorch_call call{};
  const auto release = c10::make_scope_exit([&] { ftorch_release(call.result); });
  run(call);
  return Loans::during(
      [&](Loans& loans) { return lookup<Cell>(call.result, "function's result").read(loans); });
}

}  // namespace ftorch
