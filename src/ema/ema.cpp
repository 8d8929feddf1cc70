#include "ema/ema.hpp"

#include <ATen/ops/empty_like.h>

#include <algorithm>

#include "optim/algorithm.hpp"
#include "optim/host.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

template <class Real>
void blend_on_host(const HostArray& average, const HostArray& value, Real gain) {
  const StridedLoop<2> loop(average.shape(), {average.strides(), value.strides()});
  const int64_t stride = loop.run_strides()[1];  // the average is dense
  optim::in_parallel(loop.size(), [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [=, &average, &value](const auto& offsets, int64_t count) {
      Real* to = static_cast<Real*>(average.data()) + offsets[0];
      const Real* from = static_cast<const Real*>(value.data()) + offsets[1];
      for (int64_t i = 0; i < count; ++i) to[i] += gain * (from[i * stride] - to[i]);
    });
  });
}

void blend(const at::Tensor& average, const Cell& parameter, double gain) {
  const at::Tensor& variable = parameter.variable();
  if (!optim::is_plain(variable) || variable.dtype() != average.dtype()) {
    average.lerp_(value_of(parameter).to(average.scalar_type()), gain);
    return;
  }
  const HostArray value = parameter.array() ? *parameter.array() : HostArray(variable);
  average.scalar_type() == at::kDouble ? blend_on_host<double>(HostArray(average), value, gain)
                                       : blend_on_host<float>(HostArray(average), value, gain);
}

}  // namespace

Ema::Ema(const NamedCells& parameters, double decay) : Object(kType), decay_(decay) {
  optim::kFraction.require("decay", decay);
  FTORCH_REQUIRE(!parameters.empty(), "there are no parameters to average");
  for (const auto& [name, cell] : parameters) {
    const at::Tensor& variable = cell->variable();
    FTORCH_REQUIRE(variable.is_floating_point() && variable.is_leaf(), "the ",
                   ordinal(entries_.size()), " parameter must be a real leaf");
    entries_.push_back(
        {Parameter(cell), value_of(*cell).to(optim::working_kind(variable)).clone(), {}});
  }
}

void Ema::update() {
  FTORCH_REQUIRE(!is_swapped_, "the averages are in the weights; swap them back first");
  for (const auto& [parameter, average, set_aside] : entries_) {
    const at::Tensor& variable = parameter->variable();
    FTORCH_REQUIRE(variable.sizes() == average.sizes() && variable.device() == average.device(),
                   "a parameter is now ", describe(variable), ", but its average is ",
                   describe(average));
  }
  for (const Entry& entry : entries_) {
    if (updates_ == 0) entry.average.copy_(value_of(*entry.parameter));
    blend(entry.average, *entry.parameter, 1 - decay_);
  }
  ++updates_;
}

void Ema::swap() {
  FTORCH_REQUIRE(updates_ > 0, "there is no average before the first update");
  Changes changes;
  for (Entry& entry : entries_) {
    changes.set_value(*entry.parameter, is_swapped_ ? entry.set_aside : entry.average);
    const at::Tensor kept = is_swapped_ ? at::Tensor() : value_of(*entry.parameter).clone();
    changes.add([&entry, kept] { entry.set_aside = kept; });
  }
  changes.commit();
  is_swapped_ = !is_swapped_;
}

at::Tensor Ema::average(const Cell& parameter) const {
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& candidate) {
    return candidate.parameter->variable().is_same(parameter.variable());
  });
  FTORCH_REQUIRE(entry != entries_.end(), "the tensor is not one of those that are averaged");
  return entry->average;
}

void Ema::save(Archive& archive) const {
  archive.put_integer("ema.updates", updates_);
  for (size_t i = 0; i < entries_.size(); ++i) {
    archive.put(c10::str("ema.average.", i), entries_[i].average);
    if (is_swapped_) archive.put(c10::str("ema.set_aside.", i), entries_[i].set_aside);
  }
}

void Ema::prepare_load(const Archive& archive, Changes& changes) {
  const size_t count = archive.names_below("ema.average.").size();
  FTORCH_REQUIRE_SAVED(count == entries_.size(), "has ", counted(count, "moving average"),
                       ", but here there are ", entries_.size());
  const bool is_swapped = archive.contains("ema.set_aside.0");
  for (size_t i = 0; i < count; ++i) {
    const auto load = [&](const char* item, const at::Tensor& form) {
      return at::empty_like(form).copy_(archive.get_like(c10::str("ema.", item, ".", i), form));
    };
    Entry& entry = entries_[i];
    const at::Tensor kept =
        is_swapped ? load("set_aside", entry.parameter->variable()) : at::Tensor();
    changes.add([&entry, kept, average = load("average", entry.average)] {
      entry.average = average;
      entry.set_aside = kept;
    });
  }
  changes.add([this, is_swapped, updates = archive.count("ema.updates")] {
    is_swapped_ = is_swapped;
    updates_ = updates;
  });
}

}  // namespace ftorch
