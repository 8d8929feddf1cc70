// The raw tensors of a .pt2 archive, in one of its two folders.
#pragma once

#include <map>

#include "exported/schema.hpp"
#include "model/zip.hpp"

namespace ftorch::exported {

using NamedTensors = std::map<std::string, at::Tensor>;

class WeightFolder {
 public:
  // `kind` is "weights" or "constants". Adds its tensors to `tensors`. Tied ones are one tensor.
  WeightFolder(Zip& zip, const std::string& kind, NamedTensors& tensors);

  bool holds(const std::string& record) const { return record.starts_with(folder_); }
  void write(const NamedTensors& tensors, caffe2::serialize::PyTorchStreamWriter& writer) const;
  void replace_kind(at::ScalarType from, at::ScalarType to) {
    exported::replace_kind(config_, from, to);
  }

 private:
  std::string folder_, config_record_;
  Json config_;
};

}  // namespace ftorch::exported
