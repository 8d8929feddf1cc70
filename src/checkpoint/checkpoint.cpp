#include "checkpoint/checkpoint.hpp"

#include <ATen/Context.h>

#include <mutex>
#include <sstream>
#include <unordered_set>

#include "model/model.hpp"

namespace ftorch {
namespace {

// Where each of the optimizer's parameters is, one name a line.
constexpr const char* kParameterNames = "optim.parameter_names";

// Calls visit(prefix, cells) for the model and the tree, where there is one.
template <class Visit>
void for_each_section(const Checkpoint& parts, Visit visit) {
  if (parts.model) visit(std::string("model."), *parts.model);
  if (parts.tree) visit(std::string("tree."), *parts.tree);
}

// The names in the archive of each tensor of the model and the tree. Tied weights have several.
using Aliases = std::unordered_map<const c10::TensorImpl*, std::vector<std::string>>;

Aliases aliases_of(const Checkpoint& parts) {
  Aliases aliases;
  for_each_section(parts, [&](const std::string& prefix, const NamedCells& cells) {
    for (const auto& [name, cell] : cells) {
      aliases[cell->variable().unsafeGetTensorImpl()].push_back(prefix + name);
    }
  });
  return aliases;
}

// By their names in the archive: one generator for each type of device in use.
std::map<std::string, at::Generator> generators_of(const Checkpoint& parts) {
  std::map<std::string, at::Generator> generators;
  const auto add = [&](at::Device device) {
    generators.emplace("random." + c10::DeviceTypeName(device.type(), /*lower_case=*/true),
                       at::globalContext().defaultGenerator(device));
  };
  add(at::kCPU);
  for_each_section(parts, [&](const std::string&, const NamedCells& cells) {
    for (const NamedCell& leaf : cells) add(leaf.cell->variable().device());
  });
  if (parts.optimizer) add(parts.optimizer->entries()[0].parameter->variable().device());
  return generators;
}

void check_parts(const Checkpoint& parts) {
  FTORCH_REQUIRE(!parts.scheduler || &parts.scheduler->optimizer() == parts.optimizer,
                 "a scheduler needs its own optimizer with it, which holds the rates");
}

void save_parameters(const Checkpoint& parts, Archive& archive) {
  Aliases aliases = aliases_of(parts);
  std::vector<std::string> names;
  for (const auto& entry : parts.optimizer->entries()) {
    auto& known = aliases[entry.parameter->variable().unsafeGetTensorImpl()];
    if (known.empty()) {
      known.push_back(c10::str("optim.parameter.", names.size()));
      archive.put(known[0], value_of(*entry.parameter));
    }
    names.push_back(known[0]);
  }
  archive.put_text(kParameterNames, c10::Join("\n", names));
}

void load_cell(const Archive& archive, const std::string& name, Cell& cell, Changes& changes) {
  changes.set_value(cell, archive.get_like(name, cell.variable()));
}

void load_section(const Archive& archive, const std::string& prefix, const NamedCells& cells,
                  Changes& changes) {
  std::unordered_set<std::string_view> known;
  for (const auto& [name, cell] : cells) {
    load_cell(archive, prefix + name, *cell, changes);
    known.insert(name);
  }
  for (const std::string& name : archive.names_below(prefix)) {
    FTORCH_REQUIRE_SAVED(known.contains(name), "has '", prefix, name, "', but here there is none");
  }
}

// Loads those that the model and the tree don't cover, and checks that the others are in order.
void load_parameters(const Checkpoint& parts, const Archive& archive, Changes& changes) {
  Aliases aliases = aliases_of(parts);
  // PyTorch's state_dict of an optimizer may not say which parameters it is of.
  const bool is_named = archive.contains(kParameterNames);
  std::istringstream names(is_named ? archive.text(kParameterNames) : "");
  for (size_t position = 0; const auto& entry : parts.optimizer->entries()) {
    const std::string role = "the optimizer's " + ordinal(position++) + " parameter";
    const auto& known = aliases[entry.parameter->variable().unsafeGetTensorImpl()];
    std::string name;
    std::getline(names, name);
    if (known.empty()) {
      FTORCH_REQUIRE_SAVED(is_named, "doesn't say which tensor is ", role,
                           "; load it together with the model");
      load_cell(archive, name, *entry.parameter, changes);
    } else {
      FTORCH_REQUIRE_SAVED(!is_named || std::ranges::count(known, name) > 0, "has '", name, "' as ",
                           role, ", but here that is '", known[0], "'");
    }
  }
}

void load_random_state(const Checkpoint& parts, const Archive& archive, Changes& changes) {
  for (const auto& [name, generator] : generators_of(parts)) {
    if (!archive.contains(name)) continue;
    try {
      generator.clone().set_state(archive.get(name));
    } catch (const c10::Error& error) {
      FTORCH_REQUIRE_SAVED(false, "has an unusable '", name, "': ", explain(error).what());
    }
    changes.add([generator = generator, state = archive.get(name)]() mutable {
      const std::lock_guard lock(generator.mutex());
      generator.set_state(state);
    });
  }
}

}  // namespace

NamedCells state_cells(const Model& model) {
  NamedCells cells;
  for (const auto& [name, value] : model.named_state()) {
    cells.push_back({name, std::make_shared<Cell>(value)});
  }
  return cells;
}

Archive Checkpoint::save() const {
  check_parts(*this);
  Archive archive;
  for_each_section(*this, [&](const std::string& prefix, const NamedCells& cells) {
    for (const auto& [name, cell] : cells) archive.put(prefix + name, value_of(*cell));
  });
  if (optimizer) {
    save_parameters(*this, archive);
    optimizer->save(archive);
  }
  if (scheduler) scheduler->save(archive);
  if (ema) ema->save(archive);
  if (buffer) buffer->save(archive);
  for (auto& [name, generator] : generators_of(*this)) {
    const std::lock_guard lock(generator.mutex());
    archive.put(name, generator.get_state());
  }
  return archive;
}

Changes Checkpoint::prepare_load(const Archive& archive, bool restore_random) const {
  check_parts(*this);
  Changes changes;
  for_each_section(*this, [&](const std::string& prefix, const NamedCells& cells) {
    load_section(archive, prefix, cells, changes);
  });
  if (optimizer) {
    // Checked first, for its messages, and made last, so that its bounds act on the new values.
    const auto own = std::make_shared<Changes>();
    optimizer->prepare_load(archive, *own);
    load_parameters(*this, archive, changes);
    changes.add([own] { own->commit(); });
  }
  if (scheduler) scheduler->prepare_load(archive, changes);
  if (ema) ema->prepare_load(archive, changes);
  if (buffer) buffer->prepare_load(archive, changes);
  if (restore_random) load_random_state(*this, archive, changes);
  return changes;
}

}  // namespace ftorch
