#include "optim/parameter_checks.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "tensor/describe.hpp"

namespace ftorch::optim {
namespace {

struct Placed {
  size_t position;
  HostArray memory;
  uintptr_t begin, end;  // every element lies in [begin, end)
};

Placed place(size_t position, const HostArray& memory) {
  const auto width = static_cast<int64_t>(at::elementSize(memory.kind()));
  const auto first = reinterpret_cast<uintptr_t>(memory.data());
  Placed placed{position, memory, first, first + width};
  for (size_t dim = 0; dim < memory.shape().size(); ++dim) {
    const int64_t reach = (memory.shape()[dim] - 1) * memory.strides()[dim] * width;
    (reach < 0 ? placed.begin : placed.end) += reach;
  }
  return placed;
}

[[noreturn]] void fail_repeated(size_t one, size_t other) {
  fail(FTORCH_BAD_ARGUMENT, "the ", ordinal(std::min(one, other)), " and ",
       ordinal(std::max(one, other)),
       " parameters are the same tensor or share memory, so it would be stepped twice");
}

// Sections of one array may interleave without touching, so elements are compared one by one.
void require_disjoint_elements(std::span<const Placed> group) {
  std::vector<std::pair<uintptr_t, size_t>> addresses;
  for (const Placed& placed : group) {
    const auto width = static_cast<int64_t>(at::elementSize(placed.memory.kind()));
    const auto first = reinterpret_cast<uintptr_t>(placed.memory.data());
    const StridedLoop<1> loop(placed.memory.shape(), {placed.memory.strides()});
    loop.for_each_run(0, loop.size(), [&](const auto& offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        addresses.emplace_back(first + (offsets[0] + i * loop.run_strides()[0]) * width,
                               placed.position);
      }
    });
  }
  std::ranges::sort(addresses);
  const auto same = std::ranges::adjacent_find(addresses, {}, &std::pair<uintptr_t, size_t>::first);
  if (same != addresses.end()) fail_repeated(same[0].second, same[1].second);
}

void require_disjoint(std::vector<Placed> all) {
  std::ranges::sort(all, {}, &Placed::begin);
  for (auto first = all.begin(); first != all.end();) {
    auto last = first + 1;
    for (uintptr_t end = first->end; last != all.end() && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    if (last - first > 1) require_disjoint_elements({first, last});
    first = last;
  }
}

}  // namespace

void check_parameters(std::span<Cell* const> parameters) {
  FTORCH_REQUIRE(!parameters.empty(), "there are no parameters to optimize");
  std::unordered_map<const c10::TensorImpl*, size_t> positions;
  std::vector<Placed> in_host_memory;
  bool any_trainable = false;
  for (size_t position = 0; position < parameters.size(); ++position) {
    const Cell& cell = *parameters[position];
    const at::Tensor& variable = cell.variable();
    const std::string role = "the " + ordinal(position) + " parameter";
    const auto [earlier, is_first] = positions.emplace(variable.unsafeGetTensorImpl(), position);
    if (!is_first) fail_repeated(earlier->second, position);
    FTORCH_REQUIRE(variable.is_leaf(), role, " is not a leaf: it holds the result of an ",
                   "assignment or computation; pass the tensor constructed with requires_grad");
    if (!variable.requires_grad()) continue;
    any_trainable = true;
    FTORCH_REQUIRE(variable.is_floating_point(), role, " must be real, not ", describe(variable));
    if (variable.numel() == 0 || (!cell.array() && !variable.is_cpu())) continue;
    const HostArray memory = cell.array() ? *cell.array() : HostArray(variable);
    memory.require_writable(role.c_str());
    in_host_memory.push_back(place(position, memory));
  }
  FTORCH_REQUIRE(any_trainable, "nothing is trainable: no parameter has requires_grad set");
  require_disjoint(std::move(in_host_memory));
}

}  // namespace ftorch::optim
