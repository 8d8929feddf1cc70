// The vector loops behind the primitives, as instructions that work on a block of elements.
#pragma once

#include <cstddef>
#include <memory>

#include "graph/kernels/statement.hpp"

namespace ftorch::graph {

// The most elements that an instruction takes at once, so that registers stay in the first cache.
constexpr int64_t kBlock = 512;
constexpr int64_t kRegisterBytes = kBlock * sizeof(double);

struct Operand {
  static constexpr int kRegisters = -2, kNumbers = -3;
  int buffer = kNumbers;
  int step = 0;  // bytes for each element before the block
  int64_t offset = 0;

  bool operator==(const Operand&) const = default;
};

struct Block {
  std::byte* const* buffers;
  std::byte *registers, *numbers;
  int64_t begin;

  template <class Element>
  Element* at(const Operand& operand) const {
    std::byte* base = operand.buffer >= 0                     ? buffers[operand.buffer]
                      : operand.buffer == Operand::kRegisters ? registers
                                                              : numbers;
    return reinterpret_cast<Element*>(base + operand.offset + begin * operand.step);
  }
};

struct Instruction {
  using Loop = void (*)(const Instruction&, const Block&, int64_t count);
  Loop run;
  int64_t size;
  Operand out;
  std::array<Operand, 3> in;
  // A library function, or the StridedLoop<2> over the target and a strided view.
  const void* detail;
  // What `run` was chosen by, if it is a primitive's loop.
  Primitive primitive = Primitive::kCopy;
  c10::ScalarType kind = c10::kFloat;
  uint8_t scalars = 0;
};

// Bit i of `scalars` says that operand i is one value for all elements.
Instruction::Loop primitive_loop(Primitive primitive, c10::ScalarType kind, unsigned scalars);
constexpr bool can_pair(Primitive primitive) {
  return primitive >= Primitive::kAdd && primitive <= Primitive::kMultiply;
}
// outer(inner(x, y), z), or with `is_swapped` outer(z, inner(x, y)).
Instruction::Loop pair_loop(Primitive inner, Primitive outer, bool is_swapped, c10::ScalarType kind,
                            unsigned scalars);
// Between a strided view with elements of `stored`, and a block of `kind`.
Instruction::Loop gather_loop(c10::ScalarType kind, c10::ScalarType stored);
Instruction::Loop scatter_loop(c10::ScalarType kind, c10::ScalarType stored);

}  // namespace ftorch::graph
