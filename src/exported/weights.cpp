#include "exported/weights.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/zeros.h>

#include "core/error.hpp"

namespace ftorch::exported {
namespace {

// Where a tensor lies in its record.
struct Placement {
  explicit Placement(const Json& entry) : record(text_of(entry.at("path_name"))) {
    FTORCH_REQUIRE(entry.at("use_pickle") == false,
                   "it holds a pickled object, which needs Python");
    const Json& meta = entry.at("tensor_meta");
    const auto number = [](const Json& size) {
      const int64_t value = integer_of(size.at("as_int"));
      FTORCH_REQUIRE(value >= 0, "a tensor has a negative size, stride or offset");
      return value;
    };
    kind = kind_of(meta.at("dtype"));
    std::ranges::transform(items(meta.at("sizes")), std::back_inserter(shape), number);
    std::ranges::transform(items(meta.at("strides")), std::back_inserter(strides), number);
    FTORCH_REQUIRE(shape.size() == strides.size(), "a tensor's sizes and strides differ in number");
    offset = number(meta.at("storage_offset"));
    bytes = at::detail::computeStorageNbytes(shape, strides, at::elementSize(kind), offset);
  }
  auto operator<=>(const Placement&) const = default;

  at::Tensor in(const c10::Storage& storage) const {
    return at::zeros({0}, kind).set_(storage, offset, shape, strides);
  }

  std::string record;
  at::ScalarType kind;
  std::vector<int64_t> shape, strides;
  int64_t offset;
  size_t bytes;  // up to its last element
};

}  // namespace

WeightFolder::WeightFolder(Zip& zip, const std::string& kind, NamedTensors& tensors)
    : folder_("data/" + kind + "/"),
      config_record_(folder_ + "model_" + kind + "_config.json"),
      config_(parse(zip.read_text(config_record_))) {
  std::map<std::string, c10::Storage> records;
  std::map<Placement, at::Tensor> placed;
  for (const auto& [name, entry] : config_.at("config").items()) {
    const Placement placement(entry);
    c10::Storage& storage = records[placement.record];
    if (!storage) storage = zip.read(folder_ + placement.record);
    FTORCH_REQUIRE(placement.bytes <= storage.nbytes(), "'", name, "' needs ", placement.bytes,
                   " bytes, but the file holds ", storage.nbytes());
    at::Tensor& tensor = placed[placement];
    if (!tensor.defined()) {
      tensor = placement.in(storage);
      // Repeats could make a few bytes stand for any number of elements.
      FTORCH_REQUIRE(std::cmp_less_equal(tensor.numel(), storage.nbytes() + (1 << 24)), "'", name,
                     "' has far more elements than the file holds");
      tensor.set_requires_grad(entry.at("is_param") == true &&
                               entry.at("tensor_meta").at("requires_grad") == true);
    }
    tensors[name] = tensor;
  }
}

void WeightFolder::write(const NamedTensors& tensors,
                         caffe2::serialize::PyTorchStreamWriter& writer) const {
  Json config = config_;
  std::map<std::string, std::vector<std::pair<Placement, at::Tensor>>> records;
  for (const auto& [name, entry] : config.at("config").items()) {
    const at::Tensor& tensor = tensors.at(name);
    entry["tensor_meta"]["requires_grad"] = tensor.requires_grad();
    const Placement placement(entry);
    records[placement.record].emplace_back(placement, tensor.detach());
  }
  for (const auto& [record, parts] : records) {
    size_t bytes = 0;
    for (const auto& [placement, tensor] : parts) bytes = std::max(bytes, placement.bytes);
    const at::Tensor memory = at::zeros({static_cast<int64_t>(bytes)}, at::kByte);
    for (auto [placement, tensor] : parts) {
      for (size_t dim = 0; dim < placement.shape.size(); ++dim) {  // a repeat is written once
        if (placement.strides[dim] != 0 || placement.shape[dim] == 0) continue;
        tensor = tensor.narrow(static_cast<int64_t>(dim), 0, placement.shape[dim] = 1);
      }
      placement.in(memory.storage()).copy_(tensor);
    }
    writer.writeRecord(folder_ + record, memory.const_data_ptr(), bytes);
  }
  const std::string text = config.dump();
  writer.writeRecord(config_record_, text.data(), text.size());
}

}  // namespace ftorch::exported
