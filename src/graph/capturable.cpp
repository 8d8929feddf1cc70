// Many of ATen's operators wait for the device, to check a result or to size one. In a capture that
// is an error from which libtorch doesn't recover, so operators are listed as safe, not tried.
#include "graph/capturable.hpp"

#include <algorithm>

namespace ftorch::graph {
namespace {

// Beside those that ATen tags as pointwise. A name also stands for its backward and native forms.
constexpr std::string_view kSafe =
    " empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones"
    " ones_like new_ones full full_like new_full scalar_tensor arange fill zero copy to_copy clone"
    " cat stack flip roll repeat tril triu select slice diagonal constant_pad_nd gather"
    " index_select index_add scatter scatter_add sum mean var std amax amin aminmax max min argmax"
    " argmin any all cumsum linalg_vector_norm mm addmm bmm baddbmm mv addmv dot convolution"
    " max_pool2d_with_indices avg_pool2d batch_norm cudnn_batch_norm layer_norm group_norm softmax"
    " log_softmax safe_softmax gelu elu silu mish softplus leaky_relu hardtanh threshold"
    " log_sigmoid mse_loss smooth_l1_loss huber_loss nll_loss nll_loss2d"
    " binary_cross_entropy_with_logits masked_fill dropout bernoulli uniform normal rand randn"
    " rand_like randn_like ";
// These pass a number in a host tensor to their kernel. Others would copy it to the device.
constexpr std::string_view kTakeNumbers = " add sub rsub mul div pow eq ne lt le gt ge ";

bool lists(std::string_view names, std::string_view name) {
  return names.find(c10::str(" ", name, " ")) != names.npos;
}

std::string_view family_of(std::string_view name) {
  for (const std::string_view prefix : {"_", "native_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name.substr(0, std::min(name.find("_backward"), name.find("_forward")));
}

// These forms read the elements of an operand on the host.
bool reads_an_operand(const Call& call) {
  const std::string_view overload = call.op->schema().overload_name();
  return (call.name() == "masked_fill" || call.name() == "normal") &&
         overload.find("Tensor") != overload.npos;
}

}  // namespace

bool is_capturable(const Call& call, c10::Device device) {
  if (!call.op || reads_an_operand(call)) return false;
  bool is_elsewhere = false;
  call.for_each_view([&](const View& view) {
    is_elsewhere = is_elsewhere || (view.buffer != kNoBuffer && view.device != device);
  });
  const bool has_host_number = std::ranges::any_of(call.arguments, [](const Argument& argument) {
    const c10::IValue& literal = argument.literal;
    return literal.isTensor() && literal.toTensor().defined() && literal.toTensor().is_cpu();
  });
  if (is_elsewhere || (has_host_number && !lists(kTakeNumbers, call.name()))) return false;
  return call.op->hasTag(at::Tag::pointwise) || lists(kSafe, family_of(call.name()));
}

}  // namespace ftorch::graph
