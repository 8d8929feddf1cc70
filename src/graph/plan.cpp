#include "graph/plan.hpp"

#include <unordered_set>

#include "graph/kernels/fusion.hpp"
#include "graph/placer.hpp"

namespace ftorch::graph {
namespace {

class Planner {
 public:
  Planner(const Trace& trace, Plan::Stages how, Plan& plan)
      : plan_(plan),
        together_(how == Plan::Stages::kTogether),
        last_call_(trace.buffers.size()),
        output_(trace.buffers.size()),
        exists_(trace.buffers.size()) {
    plan.last_stage.resize(trace.buffers.size());
    plan.stages.resize(trace.passes.size());
    for (size_t index = 0; index < trace.passes.size(); ++index) {
      for (const Call& call : trace.passes[index].calls) {
        call.for_each_buffer([&](int buffer) {
          last_call_[buffer] = &call;
          plan.last_stage[buffer] = static_cast<int>(index);
        });
      }
      auto& outputs = plan.stages[index].outputs;
      outputs.reserve(trace.passes[index].outputs.size());
      for (const View& view : trace.passes[index].outputs) {
        outputs.push_back({view});
        if (view.buffer != kNoBuffer) output_[view.buffer] = &outputs.back();
      }
    }
    for (const Pass& pass : trace.passes) add_stage(pass.calls);
    plan.lasting.bytes = lasting_.bytes();
  }

 private:
  using Calls = std::span<const Call>;

  void add_stage(Calls calls) {
    scratch_ = {};
    while (!calls.empty()) {
      Fusion fusion;
      size_t count = 0;
      while (count < calls.size() && fusion.add(calls[count])) ++count;
      const Calls taken = calls.first(std::max<size_t>(count, 1));
      std::unordered_set<int> in_registers;
      Kernel kernel = count == 0 ? single_kernel(calls[0]) : fusion.compile([&](int buffer) {
        return is_new(buffer) && !output_[buffer] && ends_in(taken, buffer) &&
               in_registers.insert(buffer).second;
      });
      for (const int buffer : in_registers) exists_[buffer] = true;
      add_step(taken, std::move(kernel));
      calls = calls.subspan(taken.size());
    }
    plan_.stages[stage_++].scratch.bytes = scratch_.bytes();
  }

  void add_step(Calls calls, Kernel kernel) {
    Plan::Step step{std::move(kernel), {}, {}};
    if (!step.kernel) step.call = std::make_unique<const Call>(calls[0]);
    plan_.has_aten_calls = plan_.has_aten_calls || step.call;
    for (const Call& call : calls) {
      step.has_effects = step.has_effects || call.has_effects;
      call.for_each_buffer([&](int buffer) { step.used.push_back(buffer); });
      for (const int buffer : call.written) {
        step.written.push_back(buffer);
        if (is_new(buffer)) step.kernel ? place(buffer) : (void)from_aten_.insert(buffer);
        exists_[buffer] = true;
      }
    }
    for (const Call& call : calls) {
      call.for_each_buffer([&](int buffer) {
        if (last_call_[buffer] != &call || output_[buffer]) return;
        if (from_aten_.erase(buffer)) step.freed.push_back(buffer);
        (together_ ? lasting_ : scratch_).release(buffer);
      });
    }
    plan_.stages[stage_].steps.push_back(std::move(step));
  }

  void place(int buffer) {
    if (output_[buffer]) {
      output_[buffer]->needs_storage = true;
      return;
    }
    const bool lasts = together_ || plan_.last_stage[buffer] > stage_;
    const size_t offset = (lasts ? lasting_ : scratch_).place(buffer, plan_.buffers[buffer].bytes);
    (lasts ? plan_.lasting : plan_.stages[stage_].scratch).placements.push_back({buffer, offset});
  }

  bool is_new(int buffer) const {
    return plan_.buffers[buffer].origin == Buffer::Origin::kComputed && !exists_[buffer];
  }

  bool ends_in(Calls calls, int buffer) const {
    return plan_.last_stage[buffer] == stage_ && last_call_[buffer] <= &calls.back();
  }

  Plan& plan_;
  bool together_;
  std::vector<const Call*> last_call_;
  std::vector<Plan::Output*> output_;
  std::vector<bool> exists_;
  std::unordered_set<int> from_aten_;
  Placer scratch_, lasting_;
  int stage_ = 0;
};

}  // namespace

Plan::Plan(const Trace& trace, Stages how) : buffers(trace.buffers) {
  for (int buffer = 0; buffer < std::ssize(buffers); ++buffer) {
    if (buffers[buffer].constant) constants.push_back(buffer);
  }
  Planner(trace, how, *this);
}

std::vector<bool> Plan::steps_for(size_t stage, const std::vector<bool>& wanted) const {
  const auto& [steps, outputs, scratch] = stages[stage];
  std::vector<bool> is_live(buffers.size()), is_needed(steps.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (wanted[i] && outputs[i].view.buffer != kNoBuffer) is_live[outputs[i].view.buffer] = true;
  }
  for (size_t i = steps.size(); i-- > 0;) {
    const auto matters = [&](int buffer) -> bool { return is_live[buffer]; };
    is_needed[i] = steps[i].has_effects || std::ranges::any_of(steps[i].written, matters);
    if (!is_needed[i]) continue;
    for (const int buffer : steps[i].used) is_live[buffer] = true;
  }
  return is_needed;
}

}  // namespace ftorch::graph
