// A model that is built layer by layer, as torch.nn.Sequential is.
#pragma once

#include "archive/archive.hpp"
#include "model/model.hpp"
#include "network/layers.hpp"

namespace ftorch {

class Network final : public Model {
 public:
  Network(at::ScalarType kind, at::Device device);
  static std::shared_ptr<Model> load(const std::string& path);

  // `code` is a row of the header's table of layers. With `saved`, its tensors come from there.
  void add(int32_t code, std::span<const ftorch_option> options, const Archive* saved = nullptr);

  NamedState named_state() const override;
  void serialize(WriteBytes write) const override;
  // A JSON list of each layer's name and options.
  std::string layers_as_json() const;

 private:
  struct Entry {
    network::NamedLayer named;
    std::vector<ftorch_option> options;
    std::vector<network::Slot> slots;
    Tensors tensors;
  };

  static Tensors run_layers(std::span<const Entry> entries, at::TensorList inputs,
                            bool is_training);
  Tensors run_eagerly(Tensors inputs) override;
  graph::Recordable recordable(size_t input_count) const override;
  Tensors buffers() const override;
  void after_conversion(const Conversion& conversion) override;
  std::string describe_kind() const override;

  at::ScalarType kind_;
  std::vector<Entry> entries_;
  int64_t width_ = 0;  // of the last dimension of the result, if it is known
};

}  // namespace ftorch
