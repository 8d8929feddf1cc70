// The work of suites/features.py through the C ABI. Its peer is timed in Python.
#include <ATen/ops/rand.h>

#include <functional>
#include <map>

#include "bench.hpp"
#include "ftorch.h"

namespace {

void advance(void* factor, ftorch_call* call) {
  ftorch_tensor& state = call->state[0];
  check(ftorch_tensor_binary(&state, FTORCH_BINARY_MUL, state, static_cast<ftorch_tensor>(factor)));
  check(ftorch_tensor_unary(&state, FTORCH_UNARY_TANH, state));
}

void roll_out(ftorch_tensor start, ftorch_tensor factor) {
  ftorch_tensor state = nullptr;
  const ftorch_routine step{advance, nullptr, factor};
  check(ftorch_tensor_assign(&state, start));
  check(ftorch_rollout(&state, 1, &step, 36, nullptr));
  check(ftorch_tensor_unary(&state, FTORCH_UNARY_SUM, state));
  check(ftorch_tensor_backward(state, FTORCH_ABSENT));
  ftorch_release(state);
}

void minimize(const std::vector<int64_t>& shape, ftorch_tensor factor) {
  const ftorch_device cpu{FTORCH_CPU, FTORCH_ABSENT};
  const ftorch_option options[] = {{"max_iter", 15}, {"line_search_fn=strong_wolfe", 0}};
  ftorch_tensor point = nullptr, scaled = nullptr, loss = nullptr;
  ftorch_optim optimizer = nullptr;
  check(ftorch_tensor_create(&point, FTORCH_ONES, 2, shape.data(), 2, FTORCH_FLOAT32, &cpu, true));
  check(ftorch_optim_create(&optimizer, FTORCH_OPTIM_LBFGS, &point, 1, options, 2));
  for (ftorch_optim_progress progress{}; !progress.finished;) {
    double value = 0;
    check(ftorch_optim_zero_grad(optimizer));
    check(ftorch_tensor_binary(&scaled, FTORCH_BINARY_MUL, point, factor));
    check(ftorch_loss_penalty(&loss, FTORCH_PENALTY_L2, &scaled, 1));
    check(ftorch_tensor_backward(loss, FTORCH_ABSENT));
    check(ftorch_tensor_item(loss, &value));
    check(ftorch_optim_step_with_loss(optimizer, value));
    check(ftorch_optim_get_progress(optimizer, &progress));
  }
  for (void* handle : std::vector<void*>{point, scaled, loss, optimizer}) ftorch_release(handle);
}

}  // namespace

// Arguments: feature, width, samples, folder.
void time_workload(bool, const Arguments& arguments) {
  const int64_t width = std::stol(arguments.at(1)), samples = std::stol(arguments.at(2));
  const std::string file = arguments.at(3) + "/model.pt2", checkpoint = arguments[3] + "/c";
  const ftorch_device cpu{FTORCH_CPU, FTORCH_ABSENT};
  const auto random = [&](int64_t rows, bool requires_grad) {
    const at::Tensor values = at::rand({rows, width}).set_requires_grad(requires_grad);
    ftorch_operand operand{FTORCH_OPERAND_TENSOR, nullptr, {}, {}};
    check(ftorch_tensor_from_aten(&operand.tensor, &values));
    return operand;
  };
  const ftorch_operand x = random(samples, true), y = random(samples, false),
                       batch = random(samples / 4, false);

  ftorch_checkpoint_parts parts{};
  ftorch_tensor prediction = nullptr, loss = nullptr, slope = nullptr;
  ftorch_tree weights = nullptr;
  ftorch_scheduler schedule = nullptr;
  ftorch_ema average = nullptr;
  ftorch_sample_buffer buffer = nullptr;
  const auto forward = [&] {
    check(ftorch_model_forward(parts.model, &x.tensor, 1, &prediction, 1, true));
  };
  const auto backward = [&](int32_t row, ftorch_tensor input) {
    check(ftorch_loss_compute(&loss, row, input, y.tensor, nullptr));
    check(ftorch_tensor_backward(loss, FTORCH_ABSENT));
  };
  check(ftorch_model_load(&parts.model, file.c_str(), &cpu, FTORCH_ABSENT));
  check(ftorch_tree_add_model(&weights, "", parts.model));
  check(ftorch_optim_create_for_tree(&parts.optim, FTORCH_OPTIM_ADAM, weights, nullptr, 0));
  forward();
  backward(FTORCH_LOSS_MSE, prediction);
  check(ftorch_optim_step(parts.optim));
  const ftorch_option period{"T_max", 1000};
  check(ftorch_scheduler_create(&schedule, FTORCH_SCHEDULER_COSINE, parts.optim, &period, 1));
  check(ftorch_ema_create(&average, weights, nullptr));
  check(ftorch_sample_buffer_create(&buffer, 10 * samples, "ring", nullptr));
  check(ftorch_checkpoint_save(checkpoint.c_str(), &parts));
  ftorch_tensor matrix = nullptr;
  ftorch_optim adafactor = nullptr, muon = nullptr;
  check(ftorch_model_get_tensor(&matrix, parts.model, "0.weight"));
  check(ftorch_optim_create_for_tree(&adafactor, FTORCH_OPTIM_ADAFACTOR, weights, nullptr, 0));
  check(ftorch_optim_create(&muon, FTORCH_OPTIM_MUON, &matrix, 1, nullptr, 0));

  const std::map<std::string, std::function<void()>> features = {
      {"load_model",
       [&] {
         ftorch_model loaded = nullptr;
         check(ftorch_model_load(&loaded, file.c_str(), &cpu, FTORCH_ABSENT));
         ftorch_release(loaded);
       }},
      {"predict", [&] { check(ftorch_model_predict(parts.model, &y, 1, false, &prediction, 1)); }},
      {"huber", [&] { backward(FTORCH_LOSS_HUBER, x.tensor); }},
      {"cross_entropy", [&] { backward(FTORCH_LOSS_CROSS_ENTROPY, x.tensor); }},
      {"input_gradient",
       [&] {
         forward();
         const ftorch_operand both[] = {{FTORCH_OPERAND_TENSOR, prediction, {}, {}}, x};
         check(ftorch_tensor_derive(&slope, 1, FTORCH_DERIVATIVE_GRAD, both, 2, 0));
       }},
      {"clip", [&] { check(ftorch_optim_clip_grad_norm(parts.optim, 1, nullptr, nullptr)); }},
      {"rollout", [&] { roll_out(x.tensor, y.tensor); }},
      {"lbfgs", [&] { minimize({samples, width}, y.tensor); }},
      {"adafactor", [&] { check(ftorch_optim_step(adafactor)); }},
      {"muon", [&] { check(ftorch_optim_step(muon)); }},
      {"average", [&] { check(ftorch_ema_update(average)); }},
      {"schedule", [&] { check(ftorch_scheduler_step(schedule, nullptr)); }},
      {"samples",
       [&] {
         check(ftorch_sample_buffer_push(buffer, &y, 1, false));
         check(ftorch_sample_buffer_draw(buffer, &batch, 1, false, true));
       }},
      {"save", [&] { check(ftorch_checkpoint_save(checkpoint.c_str(), &parts)); }},
      {"restore",
       [&] { check(ftorch_checkpoint_load(checkpoint.c_str(), &parts, FTORCH_ABSENT)); }},
  };
  print_time(features.at(arguments[0]));
}
