#include "graph/trace.hpp"

#include <ATen/ExpandUtils.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_set>

#include "core/devices.hpp"

namespace ftorch::graph {
namespace {

bool same_literal(const c10::IValue& one, const c10::IValue& other) {
  if (one.isTensor() && other.isTensor()) {
    const at::Tensor &left = one.toTensor(), &right = other.toTensor();
    if (!left.defined() || !right.defined()) return left.defined() == right.defined();
    return left.dtype() == right.dtype() && same_literal(left.item(), right.item());
  }
  if (one.isDouble() && other.isDouble()) {  // NaN is itself
    return std::bit_cast<int64_t>(one.toDouble()) == std::bit_cast<int64_t>(other.toDouble());
  }
  return !one.isTensor() && one == other;
}

c10::IValue shown(const c10::IValue& literal) {
  return literal.isTensor() && literal.toTensor().defined() ? literal.toTensor().item() : literal;
}

std::string difference(const Call& before, const Call& after) {
  if (before.op != after.op || before.opaque != after.opaque) {
    return c10::str(before.name(), " became ", before.opaque ? "another " : "", after.name());
  }
  for (size_t i = 0; i < before.arguments.size(); ++i) {
    const Argument &was = before.arguments[i], &is = after.arguments[i];
    if (was.views != is.views) return c10::str("an operand of ", before.name(), " is another");
    if (!same_literal(was.literal, is.literal)) {
      return c10::str("a number in ", before.name(), " went from ", shown(was.literal), " to ",
                      shown(is.literal));
    }
  }
  return before.results == after.results ? "" : c10::str(before.name(), " gives another shape");
}

}  // namespace

std::string_view Call::name() const {
  if (!op) return "user operation";
  std::string_view name = op->schema().name();
  name.remove_prefix(name.find("::") + 2);
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

bool Call::is_on_host() const {
  bool all = true;
  for_each_view([&](const View& view) { all = all && runs_host_loops(view.device); });
  return all;
}

void Trace::separate_outputs(int pass) {
  static const auto clone = c10::Dispatcher::singleton().findSchemaOrThrow("aten::clone", "");
  std::unordered_set<int> taken;
  for (View& output : passes[pass].outputs) {
    if (output.buffer == kNoBuffer) continue;
    const Buffer& buffer = buffers[output.buffer];
    if (buffer.origin == Buffer::Origin::kComputed && buffer.pass == pass && output.is_dense() &&
        taken.insert(output.buffer).second) {
      continue;
    }
    View copy{static_cast<int>(buffers.size()),
              0,
              output.shape,
              output.strides,
              output.kind,
              output.device};
    if (!output.is_dense()) {
      const auto strides = at::infer_dense_strides(output.shape, output.strides);
      copy.strides.assign(strides.begin(), strides.end());
    }
    buffers.push_back(
        {Buffer::Origin::kComputed, static_cast<size_t>(copy.size() * copy.width()), pass, {}});
    passes[pass].calls.push_back(
        {clone, {}, {{Argument::Form::kTensor, {output}, {}}, {}}, {copy}, {copy.buffer}});
    output = copy;
  }
}

std::vector<int> Trace::prune() {
  std::vector<bool> is_needed(buffers.size());
  for (Pass& pass : passes | std::views::reverse) {
    for (const View& output : pass.outputs) {
      if (output.buffer != kNoBuffer) is_needed[output.buffer] = true;
    }
    for (Call& call : pass.calls | std::views::reverse) {
      if (call.has_effects ||
          std::ranges::any_of(call.written, [&](int buffer) { return is_needed[buffer]; })) {
        call.for_each_buffer([&](int buffer) { is_needed[buffer] = true; });
      } else {
        call.written.clear();
      }
    }
    std::erase_if(pass.calls,
                  [](const Call& call) { return call.written.empty() && !call.has_effects; });
  }

  std::vector<int> numbers(buffers.size(), kNoBuffer);
  std::vector<Buffer> kept;
  const auto renumber = [&](int& buffer) {
    if (buffer == kNoBuffer) return;
    if (numbers[buffer] == kNoBuffer) {
      numbers[buffer] = static_cast<int>(kept.size());
      kept.push_back(std::move(buffers[buffer]));
    }
    buffer = numbers[buffer];
  };
  for (Pass& pass : passes) {
    for (Call& call : pass.calls) {
      for (Argument& argument : call.arguments) {
        for (View& view : argument.views) renumber(view.buffer);
      }
      for (View& view : call.results) renumber(view.buffer);
      for (int& buffer : call.written) renumber(buffer);
    }
    for (View& view : pass.outputs) renumber(view.buffer);
  }
  buffers = std::move(kept);
  return numbers;
}

std::string difference(const Trace& before, const Trace& after) {
  for (size_t pass = 0; pass < std::min(before.passes.size(), after.passes.size()); ++pass) {
    const Pass &was = before.passes[pass], &is = after.passes[pass];
    for (size_t i = 0; i < std::min(was.calls.size(), is.calls.size()); ++i) {
      std::string found = difference(was.calls[i], is.calls[i]);
      if (!found.empty()) return found;
    }
    if (was.calls.size() != is.calls.size() || was.outputs != is.outputs) {
      return "it computes other results";
    }
  }
  if (before.passes.size() != after.passes.size()) return "it makes other calls";
  const auto same_memory = [](const Buffer& was, const Buffer& is) {
    return was.origin == is.origin &&
           was.constant.unsafeGetStorageImpl() == is.constant.unsafeGetStorageImpl();
  };
  return std::ranges::equal(before.buffers, after.buffers, same_memory) ? ""
                                                                        : "it reads other tensors";
}

}  // namespace ftorch::graph
