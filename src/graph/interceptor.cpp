#include "graph/interceptor.hpp"

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <utility>

namespace ftorch::graph {
namespace {

// The one key below autograd that libtorch leaves to others.
constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;

thread_local Interceptor* active = nullptr;

void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard not_the_calls_inside(kKey);
  const at::AutoDispatchBelowADInplaceOrView already_past_autograd;
  active ? active->intercept(op, *stack) : op.callBoxed(stack);
}

// Releases that have named tensors switch them off inside every backward node, which is no mode.
template <class Key = c10::DispatchKey>
c10::DispatchKeySet without_names(c10::DispatchKeySet keys) {
  if constexpr (requires { Key::Named; }) return keys.remove(Key::Named);
  return keys;
}

}  // namespace

Interceptor::Interceptor() {
  // Never destroyed: the dispatcher may be gone by then.
  static const torch::Library* const holder = []() -> torch::Library* {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kKey)) return nullptr;
    auto* library = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&fallback>());
    return library;
  }();
  if (holder == nullptr) throw Unplannable("another library holds the dispatch key for recording");
}

Interceptor::Scope::Scope(Interceptor* interceptor)
    : outer_(std::exchange(active, interceptor)),
      was_included_(c10::impl::tls_is_dispatch_key_included(kKey)) {
  c10::impl::tls_set_dispatch_key_included(kKey, interceptor != nullptr);
}

Interceptor::Scope::~Scope() {
  c10::impl::tls_set_dispatch_key_included(kKey, was_included_);
  active = outer_;
}

std::optional<int> generator_position(const c10::OperatorHandle& op) {
  if (!op.hasTag(at::Tag::nondeterministic_seeded)) return {};
  return op.schema().argumentIndexWithName("generator");
}

bool reads_elements_unseen(std::string_view name) {
  return name == "aten::tensor_split" || name == "aten::_pack_padded_sequence" ||
         name == "aten::_pad_packed_sequence" || name == "aten::ctc_loss";
}

bool has_pytorch_modes() {
  const auto keys = c10::impl::tls_local_dispatch_key_set();
  return keys.included_ != c10::default_included_set ||
         without_names(keys.excluded_) != c10::default_excluded_set ||
         at::SavedTensorDefaultHooks::get_hooks();
}

}  // namespace ftorch::graph
