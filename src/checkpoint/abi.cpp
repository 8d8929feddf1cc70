// ABI: checkpoints.
#include <ATen/ops/from_blob.h>

#include "archive/safetensors.hpp"
#include "checkpoint/ranks.hpp"
#include "core/guard.hpp"
#include "ftorch/checkpoint.h"
#include "model/model.hpp"

using namespace ftorch;

namespace {

Checkpoint checkpoint_of(const ftorch_checkpoint_parts* given) {
  const ftorch_checkpoint_parts& parts = required(given, "parts");
  FTORCH_REQUIRE(!parts.model || !parts.module, "give a model or a module, but not both");
  FTORCH_REQUIRE(parts.step_bits % 32 == 0 || parts.step_bits == FTORCH_ABSENT,
                 "the step must be an integer of 32 or 64 bits");
  FTORCH_REQUIRE(parts.model || parts.module || parts.optim || parts.scheduler || parts.ema ||
                     parts.tree || parts.buffer || parts.step_bits,
                 "no model, optimizer or other part is given");
  Checkpoint checkpoint;
  if (parts.model) checkpoint.model = state_cells(lookup<Model>(parts.model, "model"));
  if (parts.module) checkpoint.model = lookup<Tree>(parts.module, "module").leaves();
  if (parts.tree) checkpoint.tree = lookup<Tree>(parts.tree, "tree").leaves();
  if (parts.optim) checkpoint.optimizer = &lookup<optim::Optimizer>(parts.optim, "optimizer");
  if (parts.scheduler) {
    checkpoint.scheduler = &lookup<scheduler::Scheduler>(parts.scheduler, "scheduler");
  }
  if (parts.ema) checkpoint.ema = &lookup<Ema>(parts.ema, "moving average");
  if (parts.buffer) checkpoint.buffer = &lookup<SampleBuffer>(parts.buffer, "sample buffer");
  return checkpoint;
}

Archive save(const ftorch_checkpoint_parts* parts) {
  Archive archive = checkpoint_of(parts).save();
  if (parts->step_bits > 0) archive.put_integer("step", parts->step);
  return archive;
}

// Found before anything else is checked, so that its ranks can share a failure.
optim::Optimizer* optimizer_of(const ftorch_checkpoint_parts* parts) {
  const ftorch_optim handle = required(parts, "parts").optim;
  return handle ? &lookup<optim::Optimizer>(handle, "optimizer") : nullptr;
}

void load(c10::function_ref<Archive()> read, ftorch_checkpoint_parts* parts,
          ftorch_flag restore_random) {
  optim::Optimizer* optimizer = optimizer_of(parts);
  Checkpoint checkpoint;  // the changes refer to its cells
  const auto prepare = [&](const Archive& archive) {
    checkpoint = checkpoint_of(parts);
    Changes changes = checkpoint.prepare_load(archive, flag_or(restore_random, parts->optim));
    const int32_t bits =
        parts->step_bits == FTORCH_ABSENT ? 64 * archive.contains("step") : parts->step_bits;
    const int64_t step = bits ? archive.get("step", at::kLong, {}).item<int64_t>() : 0;
    FTORCH_REQUIRE_SAVED(bits != 32 || std::in_range<int32_t>(step), "is at step ", step,
                         ", which needs an integer of 64 bits");
    changes.add([=] {
      parts->step = step;
      parts->step_bits = bits;
    });
    return changes;
  };
  std::vector<const char*> own_prefixes;
  if (parts->tree) own_prefixes.push_back("tree.");
  if (parts->buffer) own_prefixes.push_back("buffer.");
  load_checkpoint(optimizer, read, prepare, own_prefixes);
}

}  // namespace

ftorch_status ftorch_checkpoint_save(const char* path, const ftorch_checkpoint_parts* parts) {
  return guard(__func__, [&] {
    save_checkpoint(optimizer_of(parts), &required(path, "path"), [&] { return save(parts); });
  });
}

ftorch_status ftorch_checkpoint_save_bytes(ftorch_tensor* target,
                                           const ftorch_checkpoint_parts* parts) {
  return guard(__func__, [&] {
    const auto bytes = std::make_shared<std::string>(
        save_checkpoint(optimizer_of(parts), [&] { return save(parts); }));
    store_result(target, /*is_new=*/true, [&](Loans&) {
      return at::from_blob(bytes->data(), {std::ssize(*bytes)}, [bytes](void*) {}, at::kChar);
    });
  });
}

ftorch_status ftorch_checkpoint_load(const char* path, ftorch_checkpoint_parts* parts,
                                     ftorch_flag restore_random) {
  return guard(__func__, [&] {
    load([&] { return read_archive(std::string(&required(path, "path"))); }, parts, restore_random);
  });
}

ftorch_status ftorch_checkpoint_load_bytes(const void* bytes, int64_t count,
                                           ftorch_checkpoint_parts* parts,
                                           ftorch_flag restore_random) {
  const auto read = [&] {
    FTORCH_REQUIRE(bytes != nullptr && count > 0, "there are no bytes to load");
    return read_archive(std::span(static_cast<const char*>(bytes), count));
  };
  return guard(__func__, [&] { load(read, parts, restore_random); });
}

ftorch_status ftorch_checkpoint_read(ftorch_tree* tree, const char* path) {
  return guard(__func__, [&] {
    const Archive archive = read_archive(std::string(&required(path, "path")));
    NamedCells cells;
    for (const auto& [name, value] : archive.tensors()) {
      cells.push_back({name, std::make_shared<Cell>(value)});
    }
    give_handle(tree, std::make_shared<Tree>(std::move(cells)));
  });
}

ftorch_status ftorch_checkpoint_write(ftorch_tree tree, const char* path) {
  return guard(__func__, [&] {
    Archive archive;
    for (const auto& [name, cell] : lookup<Tree>(tree, "tree").leaves()) {
      archive.put(name, value_of(*cell));
    }
    write_archive(archive, &required(path, "path"));
  });
}
