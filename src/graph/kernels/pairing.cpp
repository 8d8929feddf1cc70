#include "graph/kernels/pairing.hpp"

#include <algorithm>
#include <span>

namespace ftorch::graph {
namespace {

bool may_overlap(const Operand& one, const Operand& other) {
  return one.buffer == other.buffer && (one.buffer >= 0 || one.offset == other.offset);
}

int64_t count_uses(std::span<const Instruction> instructions, const Operand& value) {
  const auto is_use = [&](const Operand& operand) { return may_overlap(operand, value); };
  int64_t count = 0;
  for (const Instruction& instruction : instructions) {
    count += is_use(instruction.out) + std::ranges::count_if(instruction.in, is_use);
  }
  return count;
}

// Whether the first of these can wait for the last, which reads its result as operand `side`.
bool can_wait(std::span<const Instruction> stretch, int side) {
  const Instruction &inner = stretch.front(), &outer = stretch.back();
  const auto spoils_an_operand = [&](const Instruction& later) {
    return may_overlap(later.out, inner.in[0]) || may_overlap(later.out, inner.in[1]);
  };
  return can_pair(inner.primitive) && inner.out == outer.in[side] && !(outer.scalars >> side & 1) &&
         inner.size == outer.size && inner.kind == outer.kind &&
         std::ranges::none_of(stretch.subspan(1), spoils_an_operand);
}

Instruction paired(const Instruction& inner, const Instruction& outer, int side) {
  const unsigned scalars = inner.scalars | (outer.scalars >> (1 - side) & 1) << 2;
  return {pair_loop(inner.primitive, outer.primitive, side == 1, outer.kind, scalars),
          outer.size,
          outer.out,
          {inner.in[0], inner.in[1], outer.in[1 - side]},
          nullptr};
}

}  // namespace

void pair_up(std::vector<Instruction>& instructions, c10::function_ref<bool(int)> claim) {
  for (auto outer = instructions.begin(); outer != instructions.end(); ++outer) {
    for (int side = 0; side < 2 && can_pair(outer->primitive); ++side) {
      const Operand value = outer->in[side];
      const auto inner = std::ranges::find(instructions.begin(), outer, value, &Instruction::out);
      if (inner == outer || !can_wait({inner, outer + 1}, side) ||
          count_uses(instructions, value) != 2 || (value.buffer >= 0 && !claim(value.buffer))) {
        continue;
      }
      *outer = paired(*inner, *outer, side);
      const auto distance = outer - inner;
      outer = instructions.erase(inner) + (distance - 1);
    }
  }
}

}  // namespace ftorch::graph
