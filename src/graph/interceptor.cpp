#include "graph/interceptor.hpp"

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <mutex>
#include <utility>

namespace ftorch::graph {
namespace {

// The one key just below autograd that has no kernels. It is meant for libtorch's fake tensors.
constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;

thread_local Interceptor* active = nullptr;

// An operator's kernel for the key. Calls that are not ours go where they went before.
class Tap final : public c10::OperatorKernel {
 public:
  explicit Tap(const c10::OperatorHandle& op) {
    if (op.hasComputedKernelForDispatchKey(kKey))
      former_ = op.getComputedKernelForDispatchKey(kKey);
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    if (!active && former_) return former_->callBoxed(op, keys, stack);
    const c10::impl::ExcludeDispatchKeyGuard not_the_calls_inside(kKey);
    const at::AutoDispatchBelowADInplaceOrView already_past_autograd;
    active ? active->intercept(op, *stack) : op.callBoxed(stack);
  }

 private:
  std::optional<c10::SafeKernelFunction> former_;
};

// Each operator needs its own, since libtorch holds the key's fallback from 2.16 on.
class Taps final : public c10::OpRegistrationListener {
 public:
  // Never destroyed: the dispatcher may be gone by then.
  static Taps& instance() {
    static Taps* const taps = [] {
      auto* made = new Taps;
      made->registrations_.push_back(c10::Dispatcher::singleton().addRegistrationListener(
          std::unique_ptr<c10::OpRegistrationListener>(made)));
      return made;
    }();
    return *taps;
  }

  void tap_new_operators() {
    const std::lock_guard one_at_a_time(tapping_);
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    // Another copy of this library may have been first, which libtorch would warn of.
    const c10::WarningUtils::WarningHandlerGuard quietly(&silence_);
    for (const c10::OperatorName& name : take_untapped()) {
      const auto op = dispatcher.findSchema(name);
      if (!op) continue;
      auto kernel = c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Tap>(*op));
      registrations_.push_back(dispatcher.registerImpl(name, kKey, std::move(kernel), {}, {}, {}));
    }
  }

 private:
  struct Silence final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  };

  // The dispatcher is locked during these two.
  void onOperatorRegistered(const c10::OperatorHandle& op) override {
    const std::lock_guard lock(listing_);
    untapped_.push_back(op.operator_name());
  }
  void onOperatorDeregistered(const c10::OperatorHandle&) override {}

  std::vector<c10::OperatorName> take_untapped() {
    const std::lock_guard lock(listing_);
    return std::exchange(untapped_, {});
  }

  std::mutex listing_, tapping_;
  Silence silence_;
  std::vector<c10::OperatorName> untapped_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

// Releases that have named tensors switch them off inside every backward node, which is no mode.
template <class Key = c10::DispatchKey>
c10::DispatchKeySet without_names(c10::DispatchKeySet keys) {
  if constexpr (requires { Key::Named; }) return keys.remove(Key::Named);
  return keys;
}

}  // namespace

Interceptor::Interceptor() {
  Taps::instance().tap_new_operators();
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
