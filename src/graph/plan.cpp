#include "graph/plan.hpp"

#include <algorithm>
#include <map>
#include <ranges>

namespace ftorch::graph {
namespace {

constexpr size_t kAlignment = 64;

template <class Visit>
void for_each_buffer(const Call& call, Visit visit) {
  for (const Argument& argument : call.arguments) {
    for (const View& view : argument.views) {
      if (view.buffer != kNoBuffer) visit(view.buffer);
    }
  }
  for (const int buffer : call.written) visit(buffer);
}

// Drops the calls that no output depends on, and returns each buffer's last pass.
std::vector<int> drop_dead_calls(Trace& trace) {
  std::vector<int> last_pass(trace.buffers.size(), -1);
  for (int index = static_cast<int>(trace.passes.size()); index-- > 0;) {
    Pass& pass = trace.passes[index];
    const auto use = [&](int buffer) { last_pass[buffer] = std::max(last_pass[buffer], index); };
    for (const View& output : pass.outputs) {
      if (output.buffer != kNoBuffer) use(output.buffer);
    }
    for (Call& call : pass.calls | std::views::reverse) {
      if (std::ranges::any_of(call.written, [&](int buffer) { return last_pass[buffer] >= 0; })) {
        for_each_buffer(call, use);
      } else {
        call.written.clear();
      }
    }
    std::erase_if(pass.calls, [](const Call& call) { return call.written.empty(); });
  }
  return last_pass;
}

Kernel choose_kernel(const Call& call) {
  for (const auto make : {elementwise_kernel, sum_kernel, matmul_kernel}) {
    if (Kernel kernel = make(call)) return kernel;
  }
  return {};
}

// First-fit placement in an arena.
class Placer {
 public:
  explicit Placer(Plan::Arena& arena) : arena_(arena) {}

  void place(int buffer, size_t bytes) {
    bytes = (bytes / kAlignment + 1) * kAlignment;
    size_t offset = 0;
    for (const auto& [begin, block] : in_use_) {
      if (begin - offset >= bytes) break;
      offset = block.end;
    }
    in_use_[offset] = {offset + bytes, buffer};
    arena_.placements.push_back({buffer, offset});
    arena_.bytes = std::max(arena_.bytes, offset + bytes);
  }

  bool release(int buffer) {
    return std::erase_if(in_use_, [&](const auto& entry) { return entry.second.buffer == buffer; });
  }

 private:
  struct Block {
    size_t end;
    int buffer;
  };
  Plan::Arena& arena_;
  std::map<size_t, Block> in_use_;
};

}  // namespace

Plan::Plan(Trace trace) : last_stage(drop_dead_calls(trace)) {
  buffers = std::move(trace.buffers);
  std::vector<bool> exists(buffers.size());
  for (Pass& pass : trace.passes) {
    const auto index = static_cast<int>(stages.size());
    Stage& stage = stages.emplace_back();
    stage.inputs = std::move(pass.inputs);
    stage.outputs = std::move(pass.outputs);
    const auto is_output = [&](int buffer) {
      return std::ranges::count(stage.outputs, buffer, &View::buffer) > 0;
    };
    std::vector<const Call*> last_reader(buffers.size());
    for (const Call& call : pass.calls) {
      for_each_buffer(call, [&](int buffer) { last_reader[buffer] = &call; });
    }

    Placer scratch(stage.scratch), saved(stage.saved);
    for (const Call& call : pass.calls) {
      Step& step = stage.steps.emplace_back(Step{call, choose_kernel(call), {}});
      for (const int buffer : call.written) {
        if (exists[buffer]) continue;
        exists[buffer] = true;
        if (!step.kernel) continue;
        if (is_output(buffer)) {
          stage.allocated.push_back(buffer);
        } else {
          (last_stage[buffer] > index ? saved : scratch).place(buffer, buffers[buffer].bytes);
        }
      }
      for_each_buffer(call, [&](int buffer) {
        if (last_reader[buffer] != &call || last_stage[buffer] > index || is_output(buffer)) return;
        if (!scratch.release(buffer)) step.freed.push_back(buffer);
      });
    }
  }
}

}  // namespace ftorch::graph
