#include "train/run_state.hpp"

#include <ATen/ops/tensor.h>

#include "archive/safetensors.hpp"
#include "checkpoint/ranks.hpp"

namespace ftorch::train {
namespace {

constexpr std::pair<const char*, std::vector<double> History::*> kColumns[] = {
    {"fit.loss", &History::loss},
    {"fit.validation_loss", &History::validation_loss},
    {"fit.learning_rate", &History::learning_rate},
    {"fit.seconds", &History::seconds}};

void require_same_fit(const Archive& archive, const Identity& identity, const std::string& path) {
  constexpr const char* kRemedy = "; use another file, or set resume to false to replace it";
  FTORCH_REQUIRE_SAVED(archive.contains("fit.loss"), "'", path, "' was not written by fit",
                       kRemedy);
  for (const auto& [name, value] : identity) {
    const std::string key = "fit.identity." + name;
    const double saved = archive.contains(key) ? archive.real(key) : optim::kUnset;
    FTORCH_REQUIRE_SAVED(saved == value || (!is_set(saved) && !is_set(value)), "'", path,
                         "' is of a fit with a different ", name, kRemedy,
                         name == "data checksum" ? ", or to true to go on with these data" : "");
  }
}

History load_history(const Archive& archive, bool has_validation) {
  History history;
  const int64_t epochs = archive.get("fit.loss").numel();
  for (const auto& [name, column] : kColumns) {
    const int64_t size = column == &History::validation_loss && !has_validation ? 0 : epochs;
    const double* values = archive.get(name, at::kDouble, {size}).const_data_ptr<double>();
    (history.*column).assign(values, values + size);
  }
  history.best_epoch = archive.count("fit.epochs_to_best") - 1;
  history.best_loss = archive.real("fit.best_loss");
  FTORCH_REQUIRE_SAVED(history.best_epoch < epochs, "has a best epoch that it has not reached");
  return history;
}

}  // namespace

void RunState::save(const Checkpoint& parts, const Identity& identity,
                    const std::string& path) const {
  save_checkpoint(parts.optimizer, path, [&] {
    Archive archive = parts.save();
    for (const auto& [name, value] : identity) archive.put_real("fit.identity." + name, value);
    for (const auto& [name, column] : kColumns) {
      archive.put(name, at::tensor(history.*column, at::kDouble));
    }
    archive.put_integer("fit.epochs_to_best", history.best_epoch + 1);
    archive.put_real("fit.best_loss", history.best_loss);
    archive.put("fit.shuffler", shuffler.get_state());
    for (size_t i = 0; i < best_state.size(); ++i) {
      archive.put("fit.best." + (*parts.model)[i].name, best_state[i]);
    }
    return archive;
  });
}

void RunState::load(const Checkpoint& parts, Identity identity, size_t ranks,
                    const std::string& path) {
  const auto prepare = [&](const Archive& archive) {
    if (rank_count(archive) != ranks) {
      // These depend on how the data are shared out.
      for (const char* name : {"data checksum", "batch_size"}) identity.erase(name);
    }
    require_same_fit(archive, identity, path);
    RunState loaded{load_history(archive, identity.at("number of validation samples") >= 0),
                    shuffler.clone(),
                    {}};
    loaded.shuffler.set_state(archive.get("fit.shuffler"));
    Changes changes = parts.prepare_load(archive, /*restore_random=*/true);
    if (!archive.names_below("fit.best.").empty()) {
      for (const auto& [name, cell] : *parts.model) {
        const at::Tensor& form = cell->variable();
        loaded.best_state.push_back(archive.get_like("fit.best." + name, form).to(form.device()));
      }
    }
    changes.add([this, loaded] { *this = loaded; });
    return changes;
  };
  load_checkpoint(parts.optimizer, [&] { return read_archive(path); }, prepare);
}

}  // namespace ftorch::train
