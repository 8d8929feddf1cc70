#include "checkpoint/ranks.hpp"

#include <sstream>

#include "archive/safetensors.hpp"
#include "distributed/archives.hpp"
#include "optim/replicas.hpp"

namespace ftorch {
namespace {

using optim::Replicas;
using Items = std::map<std::string, at::Tensor>;

constexpr const char* kSave = "torch_checkpoint_save";
constexpr const char* kLoad = "torch_checkpoint_load";
constexpr const char* kGradient = "optim.gradient.";
constexpr const char* kCount = "ranks.count";
constexpr const char* kAbsent = "ranks.absent";    // rank 0's items that this rank lacks
constexpr const char* kReduced = "ranks.reduced";  // whether the gradients are combined already
constexpr const char* kSums = "ranks.sums";
constexpr const char* kWeight = "ranks.weight";

std::string prefix_of(size_t rank) {
  return c10::str("rank.", rank, ".");
}

Archive archive_of(const Items& items) {
  Archive archive;
  for (const auto& [name, value] : items) archive.put(name, value);
  return archive;
}

Archive difference(const Archive& own, const Archive& checksums) {
  Archive different;
  for (const auto& [name, value] : own.tensors()) {
    const auto checksum = static_cast<int64_t>(distributed::checksum(value));
    if (!checksums.contains(name) || checksums.get(name).item<int64_t>() != checksum) {
      different.put(name, value);
    }
  }
  std::string absent;
  for (const auto& [name, value] : checksums.tensors()) {
    if (!own.contains(name)) absent += name + "\n";
  }
  if (!absent.empty()) different.put_text(kAbsent, absent);
  return different;
}

// Calls `finish` with the whole archive, on rank 0.
void gather(const Replicas& replicas, const std::string& path, c10::function_ref<Archive()> make,
            c10::function_ref<void(const Archive&)> finish) {
  distributed::Communicator& ranks = replicas.ranks();
  Archive own;
  const auto make_own = [&] {
    own = make();
    own.put_integer(kCount, ranks.size());
    own.put_integer(kReduced, replicas.are_reduced());
    own.put_integer(kSums, replicas.weighting.sums);
    own.put_real(kWeight, replicas.weight());
  };
  ranks.meet(kSave, make_own, [&](distributed::Facts& facts) {
    facts.add("'" + path + "'", "the path");
    replicas.list_facts(facts, /*with_values=*/true);
  });
  const Archive checksums = broadcast(ranks, kSave, [&] {
    Archive found;
    for (const auto& [name, value] : own.tensors()) {
      found.put_integer(name, static_cast<int64_t>(distributed::checksum(value)));
    }
    return found;
  });
  std::string bytes;
  ranks.meet(kSave, [&] {
    if (ranks.rank() > 0) bytes = distributed::to_bytes(difference(own, checksums));
  });
  const std::vector<std::string> all = ranks.gather(bytes);
  ranks.meet(kSave, [&] {
    for (size_t rank = 1; rank < all.size(); ++rank) {
      const Archive other = read_archive(std::span<const char>(all[rank]));
      for (const auto& [name, value] : other.tensors()) own.put(prefix_of(rank) + name, value);
    }
    if (ranks.rank() == 0) finish(own);
  });
}

// The archive as that rank made it.
Items view_of(const Archive& whole, size_t rank) {
  Items items;
  const auto& all = whole.tensors();
  items.insert(all.begin(), all.lower_bound("rank."));
  items.insert(all.lower_bound("rank/"), all.end());
  const std::string prefix = prefix_of(rank);
  for (const std::string& name : whole.names_below(prefix)) items[name] = whole.get(prefix + name);
  std::istringstream absent(whole.contains(prefix + kAbsent) ? whole.text(prefix + kAbsent) : "");
  for (std::string name; std::getline(absent, name);) items.erase(name);
  return items;
}

bool differs_between_ranks(const Archive& whole, const std::string& prefix) {
  return std::ranges::any_of(whole.names_below("rank."), [&](const std::string& name) {
    return name.substr(name.find('.') + 1).starts_with(prefix);
  });
}

// What a reduction would have made of an unfinished accumulation.
Items combine_gradients(const Archive& whole, size_t count) {
  Items sums;
  double total = 0;
  for (size_t rank = 0; rank < count; ++rank) {
    const Archive own = archive_of(view_of(whole, rank));
    const std::vector<std::string> names = own.names_below(kGradient);
    const double weight = own.real(kWeight);
    if (names.empty() || own.count(kReduced) || !(weight > 0)) continue;
    total += weight;
    for (const std::string& name : names) {
      at::Tensor& sum = sums[kGradient + name];
      const at::Tensor& gradient = own.get(kGradient + name);
      sum = sum.defined() ? sum.add(gradient, weight) : gradient.mul(weight);
    }
  }
  for (auto& [name, sum] : sums) sum = sum.div(whole.count(kSums) ? 1 : total);
  return sums;
}

// The view for one of `size` ranks, which need not be as many as saved it.
Archive view_for(const Archive& whole, const Replicas* replicas, const char* own_prefix) {
  const size_t rank = replicas ? replicas->ranks().rank() : 0;
  const size_t size = replicas ? replicas->ranks().size() : 1;
  const size_t count = rank_count(whole);
  if (count == size) return archive_of(view_of(whole, rank));
  constexpr size_t kMostRanks = 1 << 21;
  FTORCH_REQUIRE_SAVED(count <= kMostRanks, "claims to be of ", count, " ranks");
  FTORCH_REQUIRE_SAVED(!own_prefix || !differs_between_ranks(whole, own_prefix), "has '",
                       own_prefix, "' items that differ between its ", count, " ranks, and ",
                       "those need an optimizer that is distributed over as many, not ", size);

  Items items = view_of(whole, 0);
  const auto erase = [&](const char* prefix) {
    std::erase_if(items, [&](const auto& item) { return item.first.starts_with(prefix); });
  };
  // No two ranks may come to share a stream of random numbers.
  if (count == 1 || differs_between_ranks(whole, "random.")) {
    erase("random.");
    for (const auto& item : rank < count ? view_of(whole, rank) : Items()) {
      if (item.first.starts_with("random.")) items.insert(item);
    }
  }
  const bool are_reduced =
      whole.contains(kReduced) && whole.count(kReduced) && !differs_between_ranks(whole, kReduced);
  if (!are_reduced) {
    items.erase(kReduced);
    if (count > 1) {
      erase(kGradient);
      items.merge(combine_gradients(whole, count));
    }
    if (rank > 0 && replicas->weighting.sums) erase(kGradient);
  }
  return archive_of(items);
}

}  // namespace

size_t rank_count(const Archive& archive) {
  return archive.contains(kCount) ? archive.count(kCount) : 1;
}

void save_checkpoint(const optim::Optimizer* optimizer, const std::string& path,
                     c10::function_ref<Archive()> make) {
  const auto write = [&](const Archive& archive) { write_archive(archive, path); };
  const Replicas* replicas = optimizer ? optimizer->replicas() : nullptr;
  replicas ? gather(*replicas, path, make, write) : write(make());
}

std::string save_checkpoint(const optim::Optimizer* optimizer, c10::function_ref<Archive()> make) {
  const Replicas* replicas = optimizer ? optimizer->replicas() : nullptr;
  if (replicas == nullptr) return distributed::to_bytes(make());
  std::string bytes;
  gather(*replicas, "", make, [&](const Archive& whole) { bytes = distributed::to_bytes(whole); });
  return replicas->ranks().broadcast(std::move(bytes));
}

void load_checkpoint(optim::Optimizer* optimizer, c10::function_ref<Archive()> read,
                     c10::function_ref<Changes(const Archive&)> prepare, const char* own_prefix) {
  Replicas* replicas = optimizer ? optimizer->replicas() : nullptr;
  if (replicas == nullptr) return prepare(view_for(read(), nullptr, own_prefix)).commit();
  const Archive whole = broadcast(replicas->ranks(), kLoad, read);
  Changes changes;
  bool are_reduced = false;
  replicas->ranks().meet(kLoad, [&] {
    const Archive own = view_for(whole, replicas, own_prefix);
    changes = prepare(own);
    are_reduced = own.contains(kReduced) && own.count(kReduced);
  });
  changes.commit();
  are_reduced ? replicas->mark_reduced() : replicas->forget_gradients();
}

}  // namespace ftorch
