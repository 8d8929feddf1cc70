// ABI: long rollouts. Each segment's history is dropped as soon as it is made, and replaced by one
// node that makes it again in backward.
#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/guard.hpp"
#include "derivatives/routine.hpp"
#include "model/rerun.hpp"
#include "operations/operands.hpp"

using namespace ftorch;
using torch::autograd::Edge;
using torch::autograd::Node;

namespace {

struct Segment {
  Tensors advance(Tensors state) const {
    for (int64_t step = first; step < end; ++step) state = routine->advance(state, step);
    return state;
  }

  std::shared_ptr<const Routine> routine;
  int64_t first, end;
};

// One run of a segment, with a history of its own.
class Run {
 public:
  // The tensors of `start` that `needs_gradient` lists by position get a history.
  Run(const Segment& segment, const Tensors& start, const std::vector<size_t>& needs_gradient) {
    const c10::AutoGradMode grad_mode(true);
    Tensors state, marked;
    for (const at::Tensor& tensor : start) state.push_back(tensor.detach());
    for (const size_t position : needs_gradient) marked.push_back(state[position]);
    set_dead_end(marked, {},
                 "a tensor that a rollout's step computed has left the rollout by another way than "
                 "the state, "
                 "so its gradient is lost; make it part of the state");
    entry_ = marked.empty() ? Edge() : edges_of(marked)[0];
    first_node_ = at::sequence_number::peek();
    results = segment.advance(std::move(state));
  }

  // Calls visit(edge, number) for each edge that leaves this run's history: to its start, or to a
  // tensor that the step took from elsewhere. Distinct edges are numbered in a repeatable order.
  void for_each_exit(c10::function_ref<void(Edge&, size_t)> visit) const {
    std::vector<Node*> pending;
    std::unordered_set<Node*> seen;
    std::unordered_map<Edge, size_t> numbers;
    const auto follow = [&](Edge& edge) {
      if (!edge.is_valid()) return;
      if (!is_own(*edge.function))
        return visit(edge, numbers.emplace(edge, numbers.size()).first->second);
      if (seen.insert(edge.function.get()).second) pending.push_back(edge.function.get());
    };
    for (Edge& edge : edges_of(results)) follow(edge);
    while (!pending.empty()) {
      Node* node = pending.back();
      pending.pop_back();
      for (Edge& edge : node->next_edges()) follow(edge);
    }
  }

  bool leads_to_start(const Edge& edge) const { return edge.function == entry_.function; }

  Tensors results;

 private:
  // Nodes are numbered as each thread makes them, but those of leaves have the highest number.
  bool is_own(const Node& node) const {
    return node.sequence_nr() >= first_node_ && node.sequence_nr() != UINT64_MAX &&
           node.thread_id() == at::RecordFunction::currentThreadId();
  }

  Edge entry_;
  uint64_t first_node_;
};

std::vector<size_t> with_history(const Tensors& tensors) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].requires_grad()) positions.push_back(i);
  }
  return positions;
}

// `saved` is the state before the segment, then the state after it.
Tensors run_again(const Segment& segment, const std::vector<size_t>& needs_gradient,
                  const Tensors& saved, const Tensors& seeds, const Edges& edges) {
  const size_t count = saved.size() / 2;
  const Run run(segment, Tensors(saved.begin(), saved.begin() + count), needs_gradient);
  bool is_same = true;
  Tensors roots, leaves;
  for (size_t i = 0; i < count; ++i) {
    is_same = is_same && !differ_beyond_rounding(run.results[i], saved[count + i]);
    if (run.results[i].requires_grad()) roots.push_back(run.results[i]);
  }
  // New leaves end the pass at the segment's border, even where one exit leads on to another.
  run.for_each_exit([&](Edge& edge, size_t number) {
    if (number == leaves.size()) {
      is_same =
          is_same && number < edges.size() && (run.leads_to_start(edge) || edge == edges[number]);
      leaves.push_back(
          edge.function->input_metadata(edge.input_nr).zeros_like().set_requires_grad(true));
    }
    edge = edges_of({leaves[number]})[0];
  });
  FTORCH_REQUIRE(is_same && leaves.size() == edges.size() && roots.size() == seeds.size(),
                 "the rollout's step did something else when backward ran it again; all that it "
                 "reads, apart from the state, must stay as it is until backward");
  return or_zeros(gradients(roots, leaves, seeds, /*create_graph=*/false, /*retain_graph=*/false),
                  leaves);
}

Tensors checkpointed(const Segment& segment, const Tensors& start) {
  const at::Device device = start[0].device();
  const RandomState random(device);
  const std::vector<size_t> needs_gradient = with_history(start);
  const Run run(segment, start, needs_gradient);
  if (random.has_moved()) refuse_replay("draws random numbers in a checkpointed rollout");
  const Edges start_edges = edges_of(start);
  Edges edges;
  run.for_each_exit([&](Edge& edge, size_t number) {
    if (number < edges.size()) return;
    edges.push_back(run.leads_to_start(edge) ? start_edges[needs_gradient[edge.input_nr]] : edge);
  });

  Tensors results, differentiable, saved = start;
  for (const at::Tensor& result : run.results) {
    saved.push_back(results.emplace_back(result.detach()));
    if (result.requires_grad()) differentiable.push_back(results.back());
  }
  const auto adjoint = [=](Tensors kept, const Tensors& seeds, const Edges& exits) {
    const auto put_back = c10::make_scope_exit([now = RandomState(device)] { now.restore(); });
    random.restore();
    const Rerun rerun;
    return run_again(segment, needs_gradient, kept, seeds, exits);
  };
  set_adjoint(differentiable, std::move(edges), saved, adjoint, "a checkpointed rollout");
  return results;
}

}  // namespace

ftorch_status ftorch_rollout(ftorch_tensor state[], int32_t count, const ftorch_routine* step,
                             int32_t steps, const int32_t* optional_segment_length) {
  return replayable_guard(__func__, [&] {
    const auto routine = std::make_shared<const Routine>(step, "the step");
    FTORCH_REQUIRE(steps >= 0, "steps must be 0 or more, not ", steps);
    const int64_t length = optional_segment_length
                               ? *optional_segment_length
                               : std::max<int64_t>(std::ceil(std::sqrt(steps)), 1);
    FTORCH_REQUIRE(length > 0, "segment_length must be 1 or more, not ", length);
    Tensors values = Loans::during(
        [&](Loans& loans) { return read_all(state, count, "tensor of the state", loans); });
    FTORCH_REQUIRE(!values.empty(), "the state has no tensors");
    for (int32_t i = 0; i < count; ++i) {
      FTORCH_REQUIRE(!lookup<Cell>(state[i], "state").is_parameter(), "the ", ordinal(i),
                     " tensor of the state is a parameter that a model or optimizer holds; assign "
                     "it to a work variable");
    }
    if (steps == 0) return;
    if (!c10::GradMode::is_enabled()) {
      values = Segment{routine, 0, steps}.advance(std::move(values));
    } else {
      for (int64_t first = 0; first < steps; first += length) {
        values = checkpointed({routine, first, std::min<int64_t>(first + length, steps)}, values);
      }
    }
    store_results({state, values.size()}, values, /*are_new=*/false);
  });
}
