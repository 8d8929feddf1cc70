// Making the replicas alike. replicas_reduce.cpp has what happens at every step.
#include "optim/replicas.hpp"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <unordered_set>

#include "core/runtime.hpp"
#include "distributed/archives.hpp"
#include "distributed/placement.hpp"

namespace ftorch::optim {
namespace {

using distributed::Facts;
using distributed::Nth;

void list_form(Facts& facts, const at::Tensor& tensor, size_t position, const char* noun) {
  const Nth nth{position};
  facts.add(tensor.sizes(), "the shape of the ", nth, noun);
  facts.add(tensor.scalar_type(), "the kind of the ", nth, noun);
  facts.add(tensor.device().type(), "the device of the ", nth, noun);
}

void list_forms(Facts& facts, const NamedCells& cells, const char* noun) {
  facts.add(cells.size(), "the number of", noun, "s");
  for (size_t i = 0; i < cells.size(); ++i) list_form(facts, cells[i].cell->variable(), i, noun);
}

// On the host, in real64, with a last dimension for the parts of complex numbers.
at::Tensor widen(const at::Tensor& value) {
  return (value.is_complex() ? at::view_as_real(value) : value).cpu().to(at::kDouble).contiguous();
}

}  // namespace

void list_options(Facts& facts, Hyperparameters& group, size_t index) {
  for (const Option& option : group.options()) {
    facts.add(option.get(), option.name(), " of the ", Nth{index}, " group");
  }
}

void Replicas::distribute(Optimizer& optimizer, std::unique_ptr<Communicator> ranks,
                          Options options) {
  constexpr const char* kCall = "torch_optim_distribute";
  const std::shared_ptr<Replicas> replicas(new Replicas(optimizer, std::move(ranks), options.sums));
  replicas->ranks().meet(kCall, {}, [&](Facts& facts) {
    replicas->list_facts(facts, /*with_values=*/false);
    facts.add(options.buckets.bytes, "bucket_bytes");
    facts.add(options.buckets.shared_memory, "shared_memory");
    const auto& given = options.buckets.device_buffers;
    facts.add(!given ? "absent" : *given ? "true" : "false", "device_buffers");
  });
  NamedCells parameters;
  for (const auto& entry : optimizer.entries()) parameters.push_back({"", share(*entry.parameter)});
  Changes values = replicas->prepare_values(kCall, parameters);
  Changes state = replicas->prepare_state(kCall);
  const distributed::Placement placement = find_placement(replicas->ranks());
  options.buckets.shared_memory &= placement.is_one_node;
  replicas->buckets_.emplace(replicas->ranks(), options.buckets);

  values.commit();
  state.commit();
  limit_default_threads(placement.threads);
  if (optimizer.replicas_ && !options.sums) {
    replicas->weighting.sample_count = optimizer.replicas_->weighting.sample_count;
  }
  optimizer.replicas_ = replicas;
}

Changes Replicas::prepare_values(const char* call, const NamedCells& parameters) {
  const Archive first = broadcast(*ranks_, call, [&] {
    Archive archive;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Cell& cell = *parameters[i].cell;
      archive.put(c10::str("value.", i), value_of(cell));
      archive.put(c10::str("strides.", i), at::tensor(at::empty_like(cell.variable()).strides()));
    }
    return archive;
  });
  Changes changes;
  ranks_->meet(call, [&] {
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (ranks_->rank() != 0) {
        changes.set_value(*parameters[i].cell, first.get(c10::str("value.", i)));
      }
      changes.add([this, strides = first.get(c10::str("strides.", i))] {
        const auto* begin = strides.const_data_ptr<int64_t>();
        strides_.emplace_back(begin, begin + strides.numel());
      });
    }
  });
  return changes;
}

// Each rank keeps its own gradients.
Changes Replicas::prepare_state(const char* call) {
  const auto copy_items = [](const Archive& from, Archive& to, bool gradients) {
    for (const auto& [name, value] : from.tensors()) {
      if (name.starts_with("optim.gradient.") == gradients) to.put(name, value);
    }
  };
  Archive own;
  ranks_->meet(call, [&] { optimizer_.save(own); });
  Archive first = broadcast(*ranks_, call, [&] {
    Archive archive;
    copy_items(own, archive, /*gradients=*/false);
    return archive;
  });
  Changes changes;
  ranks_->meet(call, [&] {
    copy_items(own, first, /*gradients=*/true);
    if (ranks_->rank() != 0) optimizer_.prepare_load(first, changes);
  });
  return changes;
}

void Replicas::admit(const char* call, const NamedCells& parameters, Communicator::Work check) {
  ranks_->meet(call, check, [&](Facts& facts) { list_forms(facts, parameters, " new parameter"); });
  prepare_values(call, parameters).commit();
}

void Replicas::list_facts(Facts& facts, bool with_values) const {
  const auto& entries = optimizer_.entries();
  facts.add(optimizer_.name_, "the algorithm");
  facts.add(weighting.sums ? "the sum" : "the mean", "the reduction");
  facts.add(entries.size(), "the number of parameters");
  for (size_t i = 0; i < entries.size(); ++i) {
    const at::Tensor& variable = entries[i].parameter->variable();
    list_form(facts, variable, i, " parameter");
    facts.add(variable.requires_grad(), "requires_grad of the ", Nth{i}, " parameter");
    facts.add(entries[i].group + 1, "the group of the ", Nth{i}, " parameter");
  }
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    list_options(facts, optimizer_.group(group), group);
  }
  for (size_t i = 0; with_values && i < entries.size(); ++i) {
    facts.add(distributed::checksum(value_of(*entries[i].parameter)), "the ", Nth{i},
              " parameter has drifted (change parameters and bounds alike on all ranks, or ",
              "distribute again): its checksum");
  }
}

void Replicas::average(const char* call, c10::function_ref<NamedCells()> find) {
  NamedCells cells;
  double totals[1];
  const auto choose = [&] {
    totals[0] = weight();
    std::unordered_set<const c10::TensorImpl*> seen;
    for (const auto& entry : optimizer_.entries()) {
      seen.insert(entry.parameter->variable().unsafeGetTensorImpl());
    }
    for (NamedCell& leaf : find()) {
      if (seen.insert(leaf.cell->variable().unsafeGetTensorImpl()).second) cells.push_back(leaf);
    }
  };
  ranks_->meet(call, choose, [&](Facts& facts) { list_forms(facts, cells, " buffer"); }, totals);
  if (cells.empty()) return;
  const double share = totals[0] > 0 ? weight() / totals[0] : 1.0 / ranks_->size();

  // Differences from rank 0 are averaged, so that rounding leaves constants alone.
  const Archive first = broadcast(*ranks_, call, [&] {
    Archive archive;
    for (size_t i = 0; i < cells.size(); ++i) archive.put(c10::str(i), value_of(*cells[i].cell));
    return archive;
  });
  std::vector<at::Tensor> bases, shifts;
  ranks_->meet(call, [&] {
    for (size_t i = 0; i < cells.size(); ++i) {
      const at::Tensor own = widen(value_of(*cells[i].cell));
      const at::Tensor base = widen(first.get(c10::str(i)));
      // A rank with no samples may hold NaN.
      bases.push_back(base.nan_to_num(0, 0, 0));
      shifts.push_back(share > 0 ? own.sub(bases[i]) : at::empty_like(own).zero_());
    }
  });
  buckets_->sum(shifts, share);
  Changes changes;
  ranks_->meet(call, [&] {
    for (size_t i = 0; i < cells.size(); ++i) {
      const at::Tensor& value = first.get(c10::str(i));
      if (!value.is_floating_point() && !value.is_complex()) {
        // In int64, since real64 can't hold every integer.
        changes.set_value(*cells[i].cell, value.to(at::kLong).add(shifts[i].round().to(at::kLong)));
        continue;
      }
      const at::Tensor mean = bases[i].add(shifts[i]);
      changes.set_value(*cells[i].cell, value.is_complex() ? at::view_as_complex(mean) : mean);
    }
  });
  changes.commit();
}

}  // namespace ftorch::optim
