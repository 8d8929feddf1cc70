// ABI: opening a model file of any kind.
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "exported/exported_model.hpp"
#include "ftorch/model.h"
#include "model/script_model.hpp"
#include "network/network.hpp"

using namespace ftorch;

namespace {

std::shared_ptr<Model> open_model(const std::string& path, at::Device device) {
  std::array<char, 9> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  if (start.back() == '{') return Network::load(path);  // a safetensors header
  Zip zip(path);
  if (zip.has("constants.pkl")) return load_script_model(path, device);
  if (zip.has("archive_format")) return load_exported_model(zip);
  fail(FTORCH_FILE_ERROR, "it comes from ",
       zip.has("data.pkl") ? "torch.save, which stores a state_dict or a Python object"
                           : "an old torch.export or another tool",
       "; save the model with `ftorch-optim export`, torch.export.save or torch.jit.save");
}

}  // namespace

ftorch_status ftorch_model_load(ftorch_model* model, const char* path, const ftorch_device* device,
                                ftorch_flag is_training) {
  return guard(__func__, [&] {
    const at::Device place = available_device(device);
    require_readable(&required(path, "path"));
    std::shared_ptr<Model> loaded;
    try {
      loaded = open_model(path, place);
    } catch (const std::exception& exception) {
      const Error error = explain(exception);
      fail(error.status() == FTORCH_OUT_OF_MEMORY ? error.status() : FTORCH_FILE_ERROR,
           "cannot load '", path, "': ", error.what());
    }
    if (!place.is_cpu()) loaded->convert({{}, place});
    loaded->set_training(flag_or(is_training, loaded->fixed_mode().value_or(false)));
    give_handle(model, std::move(loaded));
  });
}
