// ABI: optimizers.
#include "core/guard.hpp"
#include "ftorch/optim.h"
#include "model/model.hpp"
#include "optim/gradients.hpp"
#include "optim/lbfgs/lbfgs_optimizer.hpp"
#include "optim/replicas.hpp"

using namespace ftorch;
using optim::Optimizer;

namespace {

Optimizer& optimizer_of(ftorch_optim optim) {
  return lookup<Optimizer>(optim, "optimizer");
}

optim::LbfgsOptimizer& lbfgs_of(ftorch_optim optim) {
  auto* found = dynamic_cast<optim::LbfgsOptimizer*>(&optimizer_of(optim));
  FTORCH_REQUIRE(found != nullptr, "only LBFGS runs to a finish; other optimizers take as many ",
                 "steps as they are asked to");
  return *found;
}

void create(ftorch_optim* optim, int32_t algorithm, const NamedCells& parameters,
            const ftorch_option options[], int32_t count) {
  give_handle(optim, Optimizer::create(algorithm, parameters, required(options, count, "options")));
}

std::optional<size_t> chosen_group(ftorch_optim optim, const int32_t* group, int32_t base) {
  if (group == nullptr) return {};
  const int64_t count = optimizer_of(optim).group_count(), position = int64_t{*group} - base;
  FTORCH_REQUIRE(position >= 0 && position < count, "there is no group ", *group,
                 ": the optimizer has ", count, ", numbered from ", base);
  return position;
}

// For a collective call that converts arguments before its ranks meet.
ftorch_status collective_guard(const char* function, ftorch_optim optim,
                               c10::function_ref<void()> body) {
  return guard(function, [&] { share_failure(optimizer_of(optim), body); });
}

// Runs action(optimizer) now and in every replay.
template <class Action>
void repeat(ftorch_optim optim, Action action, c10::ArrayRef<double> numbers = {}) {
  repeat_on_replay([action, optimizer = share(optimizer_of(optim))] { action(*optimizer); },
                   numbers);
}

}  // namespace

ftorch_status ftorch_optim_create(ftorch_optim* optim, int32_t algorithm,
                                  const ftorch_tensor parameters[], int32_t parameter_count,
                                  const ftorch_option options[], int32_t option_count) {
  return guard(__func__, [&] {
    create(optim, algorithm, named_cells(parameters, parameter_count), options, option_count);
  });
}

ftorch_status ftorch_optim_create_for_model(ftorch_optim* optim, int32_t algorithm,
                                            ftorch_model model, const ftorch_option options[],
                                            int32_t option_count) {
  return guard(__func__, [&] {
    create(optim, algorithm, named_parameters(lookup<Model>(model, "model")), options,
           option_count);
  });
}

ftorch_status ftorch_optim_create_for_tree(ftorch_optim* optim, int32_t algorithm, ftorch_tree tree,
                                           const ftorch_option options[], int32_t option_count) {
  return guard(__func__, [&] {
    create(optim, algorithm, lookup<Tree>(tree, "tree").leaves(), options, option_count);
  });
}

ftorch_status ftorch_optim_add_param_group(ftorch_optim optim, ftorch_tree tree,
                                           const ftorch_option options[], int32_t option_count) {
  return collective_guard(__func__, optim, [&] {
    optimizer_of(optim).add_group(lookup<Tree>(tree, "tree").leaves(),
                                  required(options, option_count, "options"));
  });
}

ftorch_status ftorch_optim_group_count(ftorch_optim optim, int32_t* count) {
  return guard(__func__, [&] {
    required(count, "count") = static_cast<int32_t>(optimizer_of(optim).group_count());
  });
}

ftorch_status ftorch_optim_set_option(ftorch_optim optim, const ftorch_option* option,
                                      const int32_t* optional_group, int32_t base) {
  return collective_guard(__func__, optim, [&] {
    optimizer_of(optim).set_option(required(option, "option"),
                                   chosen_group(optim, optional_group, base));
  });
}

ftorch_status ftorch_optim_get_option(ftorch_optim optim, const char* name,
                                      const int32_t* optional_group, int32_t base, double* value) {
  return guard(__func__, [&] {
    required(value, "value") = optimizer_of(optim).option(
        &required(name, "name"), chosen_group(optim, optional_group, base));
  });
}

ftorch_status ftorch_optim_step(ftorch_optim optim) {
  return replayable_guard(__func__, [&] { repeat(optim, [](Optimizer& it) { it.step(); }); });
}

ftorch_status ftorch_optim_step_with_loss(ftorch_optim optim, double loss) {
  return guard(__func__, [&] { optimizer_of(optim).step(loss); });
}

ftorch_status ftorch_optim_zero_grad(ftorch_optim optim) {
  return replayable_guard(__func__, [&] { repeat(optim, [](Optimizer& it) { it.zero_grad(); }); });
}

ftorch_status ftorch_optim_skipped_steps(ftorch_optim optim, int64_t* count) {
  return guard(__func__, [&] { required(count, "count") = optimizer_of(optim).skipped_steps(); });
}

ftorch_status ftorch_optim_get_state(ftorch_tensor* target, ftorch_optim optim,
                                     ftorch_tensor parameter, const char* name) {
  return guard(__func__, [&] {
    store_result(target, /*is_new=*/false, [&](Loans&) {
      return optimizer_of(optim).state(lookup<Cell>(parameter, "parameter"),
                                       &required(name, "name"));
    });
  });
}

ftorch_status ftorch_optim_set_state(ftorch_optim optim, ftorch_tensor parameter, const char* name,
                                     ftorch_tensor value) {
  return guard(__func__, [&] {
    optimizer_of(optim).set_state(lookup<Cell>(parameter, "parameter"), &required(name, "name"),
                                  value_of(lookup<Cell>(value, "value")));
  });
}

ftorch_status ftorch_optim_state_names(ftorch_optim optim, ftorch_tensor parameter,
                                       const char** names) {
  return guard(__func__, [&] {
    required(names, "names") = lend_text(
        c10::Join(" ", optimizer_of(optim).state_names(lookup<Cell>(parameter, "parameter"))));
  });
}

ftorch_status ftorch_optim_clip_grad_norm(ftorch_optim optim, double max_norm,
                                          const double* optional_norm_type,
                                          double* optional_total_norm) {
  const double type = optional_norm_type ? *optional_norm_type : optim::kEuclidean;
  const auto clip = [=](Optimizer& it) { return optim::clip_grad_norm(it, max_norm, type); };
  if (optional_total_norm) {
    return guard(__func__, [&] { *optional_total_norm = clip(optimizer_of(optim)); });
  }
  return replayable_guard(__func__, [&] { repeat(optim, clip, {max_norm, type}); });
}

ftorch_status ftorch_optim_clip_grad_value(ftorch_optim optim, double clip_value) {
  return replayable_guard(__func__, [&] {
    repeat(optim, [=](Optimizer& it) { optim::clip_grad_value(it, clip_value); }, clip_value);
  });
}

ftorch_status ftorch_optim_scale_gradients(ftorch_optim optim, double factor) {
  return replayable_guard(__func__, [&] {
    repeat(optim, [=](Optimizer& it) { optim::scale_gradients(it, factor); }, factor);
  });
}

ftorch_status ftorch_optim_set_bounds(ftorch_optim optim, ftorch_tensor parameter,
                                      const ftorch_array* optional_lower,
                                      const ftorch_array* optional_upper) {
  return collective_guard(__func__, optim, [&] {
    const auto read = [](const ftorch_array* array) {
      return array ? HostArray(*array).read(at::kCPU) : at::Tensor();
    };
    optimizer_of(optim).set_bounds(lookup<Cell>(parameter, "parameter"), read(optional_lower),
                                   read(optional_upper));
  });
}

ftorch_status ftorch_optim_get_progress(ftorch_optim optim, ftorch_optim_progress* progress) {
  return guard(__func__, [&] { required(progress, "progress") = lbfgs_of(optim).progress(); });
}

ftorch_status ftorch_optim_restart(ftorch_optim optim) {
  return guard(__func__, [&] { lbfgs_of(optim).restart(); });
}
