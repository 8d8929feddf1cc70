// Models from TorchScript files.
#pragma once

#include "model/model.hpp"

namespace ftorch {

std::shared_ptr<Model> load_script_model(const std::string& path, at::Device device);

}  // namespace ftorch
