#include "graph/kernels/fusion.hpp"

#include <ATen/Parallel.h>

#include <deque>
#include <map>
#include <span>

#include "graph/kernels/pairing.hpp"

namespace ftorch::graph {
namespace {

// Bounds the registers, and the time that temporaries of small statements hold their memory.
constexpr size_t kMostStatements = 48;
constexpr int kMostHeld = 6;
// As many are left for the terms of a statement, and pairing can double both.
constexpr int kMostRegisters = 4 * kMostHeld;

// Statements that fit one block run whole, one after another, so any can follow any.
bool is_small(const Statement& statement) {
  return statement.target.size() <= kBlock;
}

StridedLoop<2> walk(const Statement& statement, const View& view) {
  return {statement.target.shape, {statement.target.strides, view.strides}};
}

// Whether the statement meets the view's elements one after another in memory.
bool is_streamed(const Statement& statement, const View& view) {
  const auto loop = walk(statement, view);
  return loop.dimensions().size() == 1 && loop.run_strides()[1] == 1;
}

template <class Visit>
void for_each_view(const Statement& statement, Visit visit) {
  for (const Term& term : statement.terms) {
    if (term.primitive == Primitive::kLoad) visit(term.view);
  }
  visit(statement.target);
}

// Whether `other` touches each element that `writer` writes only in the same block.
bool keeps_pace(const Statement& writer, const Statement& other) {
  bool in_step = true;
  for_each_view(other, [&](const View& view) {
    const View& written = writer.target;
    if (view.buffer != written.buffer) return;
    in_step = in_step && view.byte_offset == written.byte_offset && view.kind == written.kind &&
              is_streamed(other, view) && is_streamed(writer, written);
  });
  return in_step;
}

// The instructions of statements that share a pass.
class Program {
 public:
  Program(std::span<const Statement> statements, c10::function_ref<bool(int)> claim) {
    for (const Statement& statement : statements) {
      size_ = std::max(size_, statement.target.size());
      const View& target = statement.target;
      if (is_small(statement) || held_.contains(target.buffer)) continue;
      // can_join has made sure that the others meet a written buffer in step.
      const bool fits = target.kind == statement.kind && is_streamed(statement, target) &&
                        std::ranges::all_of(statements, [&](const Statement& other) {
                          return other.kind == statement.kind;
                        });
      if (fits && std::ssize(held_) < kMostHeld && claim(target.buffer)) {
        held_[target.buffer] = new_register();
      }
    }
    for (const Statement& statement : statements) add(statement);
    pair_up(instructions_, claim);
    assign_registers();
  }

  void run(std::byte* const* buffers) const {
    if (size_ <= kGrain) return run(buffers, 0, size_);
    at::parallel_for(0, (size_ - 1) / kBlock + 1, kGrain / kBlock, [&](int64_t first, int64_t end) {
      run(buffers, first * kBlock, std::min(end * kBlock, size_));
    });
  }

 private:
  struct Value {
    Operand operand;
    bool is_scalar = false;
  };

  void run(std::byte* const* buffers, int64_t begin, int64_t end) const {
    alignas(64) std::byte registers[kMostRegisters * kRegisterBytes];
    auto* numbers = reinterpret_cast<std::byte*>(const_cast<double*>(numbers_.data()));
    for (Block block{buffers, registers, numbers, begin}; block.begin < end;
         block.begin += kBlock) {
      for (const Instruction& instruction : instructions_) {
        instruction.run(instruction, block, std::min(kBlock, instruction.size - block.begin));
      }
    }
  }

  // Until assign_registers, the offset is a number that no other value has.
  Operand new_register() { return {Operand::kRegisters, 0, register_count_++}; }

  Operand streamed(const View& view) const {
    const auto held = held_.find(view.buffer);
    if (held != held_.end()) return held->second;
    return {view.buffer, static_cast<int>(view.width()), view.byte_offset};
  }

  void add(const Statement& statement) {
    const View& target = statement.target;
    const bool is_direct = target.kind == statement.kind && is_streamed(statement, target);
    const Operand destination = is_direct ? streamed(target) : new_register();
    std::vector<Value> values;
    bool is_there = false;
    for (const Term& term : statement.terms) {
      const bool is_result = std::ssize(values) == statement.result;
      const size_t before = instructions_.size();
      values.push_back(evaluate(statement, term, values, is_result ? destination : new_register()));
      if (is_result) is_there = instructions_.size() > before;
    }
    if (!is_there) emit(statement, Primitive::kCopy, destination, {&values[statement.result], 1});
    if (is_direct) return;
    instructions_.push_back({scatter_loop(statement.kind, target.kind),
                             target.size(),
                             {target.buffer, 0, target.byte_offset},
                             {destination},
                             &walks_.emplace_back(walk(statement, target))});
  }

  // Where the term's value is: in `out`, unless it needs no instruction.
  Value evaluate(const Statement& statement, const Term& term, std::span<const Value> values,
                 Operand out) {
    if (term.primitive == Primitive::kNumber) {
      const auto offset = static_cast<int64_t>(numbers_.size() * sizeof(double));
      const auto single = static_cast<float>(term.number);
      numbers_.push_back(term.number);
      if (statement.kind == at::kFloat) std::memcpy(&numbers_.back(), &single, sizeof single);
      return {{Operand::kNumbers, 0, offset}, true};
    }
    if (term.primitive == Primitive::kLoad) {
      const View& view = term.view;
      const Operand start{view.buffer, 0, view.byte_offset};
      if (view.kind == statement.kind) {
        if (is_streamed(statement, view)) return {streamed(view)};
        if (std::ranges::all_of(view.strides, [](int64_t step) { return step == 0; })) {
          return {start, true};
        }
      }
      instructions_.push_back({gather_loop(statement.kind, view.kind),
                               view.size(),
                               out,
                               {start},
                               &walks_.emplace_back(walk(statement, view))});
      return {out};
    }
    std::vector<Value> operands;
    for (const int index : term.operands) {
      if (index >= 0) operands.push_back(values[index]);
    }
    if (term.function && operands[0].is_scalar) {
      emit(statement, Primitive::kCopy, out, operands);
      operands[0] = {out};
    }
    emit(statement, term.primitive, out, operands, term.function);
    return {out};
  }

  void emit(const Statement& statement, Primitive primitive, Operand out,
            std::span<const Value> operands, const void* function = nullptr) {
    Instruction instruction{nullptr,   statement.target.size(), out, {}, function,
                            primitive, statement.kind};
    for (size_t i = 0; i < operands.size(); ++i) {
      instruction.in[i] = operands[i].operand;
      instruction.scalars |= operands[i].is_scalar << i;
    }
    instruction.run = primitive_loop(primitive, statement.kind, instruction.scalars);
    instructions_.push_back(instruction);
  }

  // Backwards, a value takes a register at its last use, and gives it up where it is first written.
  void assign_registers() {
    std::vector<const Instruction*> first_writer(register_count_);
    for (const Instruction& instruction : instructions_) {
      if (instruction.out.buffer != Operand::kRegisters) continue;
      if (!first_writer[instruction.out.offset])
        first_writer[instruction.out.offset] = &instruction;
    }
    std::vector<int> assigned(register_count_, -1);
    unsigned in_use = 0;
    const auto assign = [&](Operand& operand) {
      if (operand.buffer != Operand::kRegisters) return;
      int& number = assigned[operand.offset];
      if (number < 0) in_use |= 1U << (number = std::countr_one(in_use));
      TORCH_INTERNAL_ASSERT(number < kMostRegisters);
      operand.offset = number * kRegisterBytes;
    };
    for (auto it = instructions_.rbegin(); it != instructions_.rend(); ++it) {
      const Operand out = it->out;
      assign(it->out);
      if (out.buffer == Operand::kRegisters && first_writer[out.offset] == &*it) {
        in_use &= ~(1U << assigned[out.offset]);
      }
      for (Operand& operand : it->in) assign(operand);
    }
  }

  int64_t size_ = 0;
  std::vector<Instruction> instructions_;
  std::vector<double> numbers_;
  std::deque<StridedLoop<2>> walks_;
  std::map<int, Operand> held_;  // the buffers that registers stand in for
  int64_t register_count_ = 0;
};

}  // namespace

bool Fusion::add(const Call& call) {
  if (is_closed_ || statements_.size() >= kMostStatements || !call.is_on_host()) return false;
  auto added = to_statements(call);
  if (!added) return false;
  const bool are_apart = added->size() > 1 && !std::ranges::all_of(*added, is_small);
  if (!statements_.empty() && (are_apart || (!added->empty() && !can_join(added->front())))) {
    return false;
  }
  is_closed_ = are_apart;
  std::ranges::move(*added, std::back_inserter(statements_));
  return true;
}

bool Fusion::can_join(const Statement& statement) const {
  if (is_small(statements_[0])) return is_small(statement);
  return std::ranges::all_of(statements_, [&](const Statement& earlier) {
    return earlier.target.size() == statement.target.size() && keeps_pace(earlier, statement) &&
           keeps_pace(statement, earlier);
  });
}

Kernel Fusion::compile(c10::function_ref<bool(int)> claim) const {
  if (!is_closed_) {
    return [program = std::make_shared<const Program>(statements_, claim)](
               std::byte* const* buffers) { program->run(buffers); };
  }
  const auto programs = std::make_shared<std::deque<Program>>();
  for (const Statement& statement : statements_) {
    programs->emplace_back(std::span(&statement, 1), [](int) { return false; });
  }
  return [programs](std::byte* const* buffers) {
    for (const Program& program : *programs) program.run(buffers);
  };
}

}  // namespace ftorch::graph
