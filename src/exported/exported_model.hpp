// Models from torch.export's .pt2 files.
#pragma once

#include "model/model.hpp"
#include "model/zip.hpp"

namespace ftorch {

std::shared_ptr<Model> load_exported_model(Zip& zip);

}  // namespace ftorch
