#include "network/layers.hpp"

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/selu.h>
#include <ATen/ops/silu.h>

#include "ftorch/network.h"

namespace ftorch::network {
namespace {

using namespace optim;
using Start = Slot::Start;
using Sizes = std::vector<int64_t>;

int64_t whole(double value) {
  return static_cast<int64_t>(value);
}

at::Tensor or_none(at::TensorList own, size_t position) {
  return position < own.size() ? own[position] : at::Tensor();
}

std::vector<Slot> weight_and_bias(Sizes shape, bool has_bias) {
  std::vector<Slot> slots{{"weight", shape, true, Start::kUniform}};
  if (has_bias) slots.push_back({"bias", {shape[0]}, true, Start::kUniform});
  return slots;
}

std::vector<Slot> scale_and_shift(const Sizes& shape) {
  return {{"weight", shape, true, Start::kOnes}, {"bias", shape, true, Start::kZeros}};
}

struct Linear final : Layer {
  double in_features = kUnset, out_features = kUnset, bias = 1;

  Options options() override {
    return {{"in_features", in_features, kPositiveCount},
            {"out_features", out_features, kPositiveCount},
            {"bias", bias, kFlag}};
  }
  std::vector<Slot> slots() const override {
    return weight_and_bias({whole(out_features), whole(in_features)}, bias);
  }
  std::pair<int64_t, int64_t> widths() const override { return {in_features, out_features}; }
  at::Tensor run(const at::Tensor& x, at::TensorList own, bool) const override {
    return at::linear(x, own[0], or_none(own, 1));
  }
};

struct Convolution final : Layer {
  static constexpr const char* kModes[] = {"zeros", "circular", "reflect", "replicate"};
  double in_channels = kUnset, out_channels = kUnset, groups = 1, bias = 1, padding_mode = 0;
  std::vector<double> kernel_size, stride, padding, dilation;

  Options options() override {
    return {{"in_channels", in_channels, kPositiveCount},
            {"out_channels", out_channels, kPositiveCount},
            {"kernel_size", kernel_size, kPositiveCount},
            {"stride", stride, kPositiveCount},
            {"padding", padding, kCount},
            {"dilation", dilation, kPositiveCount},
            {"groups", groups, kPositiveCount},
            {"bias", bias, kFlag},
            {"padding_mode", padding_mode, Choices(std::begin(kModes), std::end(kModes))}};
  }
  Sizes each(const std::vector<double>& given, int64_t fallback) const {
    FTORCH_REQUIRE(given.size() <= 1 || given.size() == kernel_size.size(),
                   "stride, padding and dilation need one value, or as many as kernel_size has");
    if (given.size() == kernel_size.size()) return {given.begin(), given.end()};
    return Sizes(kernel_size.size(), given.empty() ? fallback : whole(given[0]));
  }
  std::vector<Slot> slots() const override {
    FTORCH_REQUIRE(!kernel_size.empty() && kernel_size.size() <= 3,
                   "kernel_size needs 1 to 3 values, one for each dimension of space");
    FTORCH_REQUIRE(std::fmod(in_channels, groups) == 0 && std::fmod(out_channels, groups) == 0,
                   "in_channels and out_channels must be multiples of groups");
    for (const auto& given : {stride, padding, dilation}) each(given, 0);
    Sizes shape{whole(out_channels), whole(in_channels / groups)};
    shape.insert(shape.end(), kernel_size.begin(), kernel_size.end());
    return weight_and_bias(shape, bias);
  }
  bool keeps_shape() const override { return false; }
  at::Tensor run(const at::Tensor& x, at::TensorList own, bool) const override {
    FTORCH_REQUIRE(x.dim() == own[0].dim(), "the convolution needs ", own[0].dim(),
                   " dimensions (samples, channels and space), but is given ", x.sizes());
    const Sizes none(kernel_size.size(), 0), margins = each(padding, 0);
    Sizes sides;  // from the last dimension
    for (const int64_t margin : margins) sides.insert(sides.begin(), 2, margin);
    return at::convolution(padding_mode ? at::pad(x, sides, kModes[whole(padding_mode)]) : x,
                           own[0], or_none(own, 1), each(stride, 1), padding_mode ? none : margins,
                           each(dilation, 1), /*transposed=*/false, none, whole(groups));
  }
};

struct BatchNorm final : Layer {
  double num_features = kUnset, eps = 1e-5, momentum = 0.1;

  Options options() override {
    return {{"num_features", num_features, kPositiveCount},
            {"eps", eps, kPositive},
            {"momentum", momentum, kFraction}};
  }
  std::vector<Slot> slots() const override {
    const Sizes shape{whole(num_features)};
    auto slots = scale_and_shift(shape);
    slots.push_back({"running_mean", shape, false, Start::kZeros});
    slots.push_back({"running_var", shape, false, Start::kOnes});
    slots.push_back({"num_batches_tracked", {}, false, Start::kCount});
    return slots;
  }
  at::Tensor run(const at::Tensor& x, at::TensorList own, bool is_training) const override {
    FTORCH_REQUIRE(x.dim() >= 2 && (!is_training || x.numel() > x.size(1)),
                   "batch norm needs samples and features, and in training more than one value of ",
                   "each feature, but is given ", x.sizes());
    if (is_training) own[4].add_(1);
    return at::batch_norm(x, own[0], own[1], own[2], own[3], is_training, momentum, eps, true);
  }
};

struct LayerNorm final : Layer {
  std::vector<double> normalized_shape;
  double eps = 1e-5;

  Options options() override {
    return {{"normalized_shape", normalized_shape, kPositiveCount}, {"eps", eps, kPositive}};
  }
  std::vector<Slot> slots() const override {
    FTORCH_REQUIRE(!normalized_shape.empty(), "normalized_shape is empty");
    return scale_and_shift({normalized_shape.begin(), normalized_shape.end()});
  }
  std::pair<int64_t, int64_t> widths() const override {
    return {normalized_shape.back(), normalized_shape.back()};
  }
  at::Tensor run(const at::Tensor& x, at::TensorList own, bool) const override {
    return at::layer_norm(x, own[0].sizes(), own[0], own[1], eps);
  }
};

struct Dropout final : Layer {
  double p = 0.5;

  Options options() override { return {{"p", p, kFraction}}; }
  at::Tensor run(const at::Tensor& x, at::TensorList, bool is_training) const override {
    return at::dropout(x, p, is_training);
  }
};

struct Flatten final : Layer {
  bool keeps_shape() const override { return false; }
  at::Tensor run(const at::Tensor& x, at::TensorList, bool) const override { return x.flatten(1); }
};

// Along the features, or the channels: the dimension after the samples.
template <bool kUndoes>
struct Standardize final : Layer {
  std::vector<double> mean, std;

  Options options() override { return {{"mean", mean, kFinite}, {"std", std, kNonNegative}}; }
  std::vector<Slot> slots() const override {
    FTORCH_REQUIRE(!mean.empty() && mean.size() == std.size(), "mean has ",
                   counted(mean.size(), "value"), ", and std has ", std.size());
    return {{"mean", {std::ssize(mean)}, false, Start::kGiven, &mean},
            {"std", {std::ssize(std)}, false, Start::kGiven, &std}};
  }
  at::Tensor run(const at::Tensor& x, at::TensorList own, bool) const override {
    FTORCH_REQUIRE(x.dim() > 0 && x.size(x.dim() > 1) == own[0].size(0), "standardization has ",
                   counted(own[0].size(0), "feature"), ", but is given ", x.sizes());
    Sizes shape(std::max<int64_t>(x.dim() - 1, 1), 1);
    shape[0] = -1;
    const at::Tensor centre = own[0].view(shape), spread = own[1].view(shape);
    // A feature that never varies is only centred.
    return kUndoes ? x.mul(spread).add(centre) : x.sub(centre).div(spread.add(spread.eq(0)));
  }
};

template <auto kFunction>
struct Activation final : Layer {
  at::Tensor run(const at::Tensor& x, at::TensorList, bool) const override { return kFunction(x); }
};

struct Elu final : Layer {
  double alpha = 1;
  Options options() override { return {{"alpha", alpha, kFinite}}; }
  at::Tensor run(const at::Tensor& x, at::TensorList, bool) const override {
    return at::elu(x, alpha);
  }
};

struct LeakyRelu final : Layer {
  double negative_slope = 0.01;
  Options options() override { return {{"negative_slope", negative_slope, kFinite}}; }
  at::Tensor run(const at::Tensor& x, at::TensorList, bool) const override {
    return at::leaky_relu(x, negative_slope);
  }
};

struct Row {
  int32_t code;
  const char* name;
  std::shared_ptr<Layer> (*make)();
};

template <class Kind>
std::shared_ptr<Layer> make() {
  return std::make_shared<Kind>();
}

constexpr auto kRelu = [](const at::Tensor& x) { return x.relu(); };
constexpr auto kGelu = [](const at::Tensor& x) { return at::gelu(x); };
constexpr auto kTanh = [](const at::Tensor& x) { return x.tanh(); };

// The activations come last.
constexpr Row kRows[] = {
    {FTORCH_LAYER_LINEAR, "linear", make<Linear>},
    {FTORCH_LAYER_CONV, "conv", make<Convolution>},
    {FTORCH_LAYER_BATCH_NORM, "batch_norm", make<BatchNorm>},
    {FTORCH_LAYER_LAYER_NORM, "layer_norm", make<LayerNorm>},
    {FTORCH_LAYER_DROPOUT, "dropout", make<Dropout>},
    {FTORCH_LAYER_FLATTEN, "flatten", make<Flatten>},
    {FTORCH_LAYER_STANDARDIZE, "standardize", make<Standardize<false>>},
    {FTORCH_LAYER_UNSTANDARDIZE, "unstandardize", make<Standardize<true>>},
    {FTORCH_LAYER_RELU, "relu", make<Activation<kRelu>>},
    {FTORCH_LAYER_GELU, "gelu", make<Activation<kGelu>>},
    {FTORCH_LAYER_SILU, "silu", make<Activation<&at::silu>>},
    {FTORCH_LAYER_ELU, "elu", make<Elu>},
    {FTORCH_LAYER_SELU, "selu", make<Activation<&at::selu>>},
    {FTORCH_LAYER_LEAKY_RELU, "leaky_relu", make<LeakyRelu>},
    {FTORCH_LAYER_TANH, "tanh", make<Activation<kTanh>>},
};

int32_t find_code(std::string_view name, int32_t first, const char* noun) {
  std::vector<const char*> known;
  for (const Row& row : std::span(kRows).subspan(first)) {
    if (name == row.name) return row.code;
    known.push_back(row.name);
  }
  fail(FTORCH_BAD_ARGUMENT, noun, " must be one of ", c10::Join(", ", known), ", not '", name, "'");
}

}  // namespace

NamedLayer make_layer(int32_t code) {
  const Row* row = std::ranges::find(kRows, code, &Row::code);
  FTORCH_REQUIRE(row != std::end(kRows), "unknown layer ", code);
  return {row->name, row->make()};
}

int32_t layer_code(std::string_view name) {
  return find_code(name, 0, "a layer");
}

int32_t activation_code(std::string_view name) {
  return find_code(name, FTORCH_LAYER_RELU, "the activation");
}

}  // namespace ftorch::network
