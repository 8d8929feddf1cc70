#include "graph/capture.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/_foreach_copy.h>

#include "core/devices.hpp"
#include "core/error.hpp"
#include "graph/capturable.hpp"
#include "graph/interceptor.hpp"
#include "tensor/storage.hpp"

namespace ftorch::graph {

std::unique_ptr<Capture> Capture::of(const Plan& plan, size_t stage) {
  const auto& steps = plan.stages[stage].steps;
  std::optional<c10::Device> device;
  for (const Plan::Step& step : steps) {
    if (!step.call) continue;
    step.call->for_each_view([&](const View& view) {
      if (view.device.is_cuda() || (cpu_acts_as_device && !device)) device = view.device;
    });
  }
  if (!device) return nullptr;
  if (device->is_cuda() && !cuda::Graph::is_available())
    throw Unplannable("this libtorch has none");
  for (const Plan::Step& step : steps) {
    if (step.call && is_capturable(*step.call, *device)) continue;
    throw Unplannable(step.call ? c10::str(step.call->name(), " may need the host")
                                : "part of the work is on the CPU");
  }
  return std::make_unique<Capture>(plan, stage, *device);
}

Capture::Capture(const Plan& plan, size_t stage, c10::Device device)
    : plan_(plan), stage_(stage), device_(device) {
  const auto is_made_here = [&](int buffer) {
    return plan.buffers[buffer].origin == Buffer::Origin::kComputed &&
           std::cmp_equal(plan.buffers[buffer].pass, stage);
  };
  for (const Plan::Step& step : plan.stages[stage].steps) {
    step.call->for_each_view([&](const View& view) {
      if (view.buffer == kNoBuffer || is_made_here(view.buffer)) return;
      const size_t end = at::detail::computeStorageNbytes(view.shape, view.strides, view.width(),
                                                          view.byte_offset / view.width());
      size_t& reach = sources_[view.buffer].reach;
      reach = std::max(reach, end);
    });
  }
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (is_made_here(buffer) && std::cmp_greater(plan.last_stage[buffer], stage)) {
      read_later_.push_back(buffer);
    }
  }
}

void Capture::run(Frame& frame, std::span<at::Tensor> outputs) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  follow_sources(frame);
  if (device_.is_cpu()) {
    run_on_sources();
  } else {
    if (!graph_) capture();
    graph_->launch();
  }
  for (const int buffer : read_later_) frame.bind(buffer, frame_->address(buffer));
  copy_outputs(outputs);
}

void Capture::follow_sources(const Frame& frame) {
  for (auto& [buffer, source] : sources_) {
    const void* address = frame.address(buffer);
    if (!source.copy.defined() && address != source.address) {
      graph_.reset();
      // A constant may be written to, as batch norm's statistics are.
      if (frame_ && !plan_.buffers[buffer].constant) {
        source.copy = bytes_of(new_storage(source.reach, device_));
      }
      source.address = source.copy.defined() ? source.copy.storage().data() : address;
    }
    if (source.copy.defined())
      source.copy.copy_(bytes_of(storage_at(address, source.reach, device_)));
  }
}

void Capture::run_on_sources() {
  results_.assign(plan_.stages[stage_].outputs.size(), {});
  frame_.emplace(plan_);
  for (const auto& [buffer, source] : sources_) frame_->bind(buffer, source.address);
  frame_->run(stage_, results_);
}

void Capture::capture() {
  try {
    graph_.emplace(device_, [&] { run_on_sources(); });
  } catch (const std::exception& exception) {
    throw Unplannable(explain(exception).what());
  }
}

// The next launch overwrites the results, and whoever receives them may keep or change them.
void Capture::copy_outputs(std::span<at::Tensor> outputs) const {
  std::vector<at::Tensor> to, from;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!results_[i].defined()) continue;
    to.push_back(outputs[i] = new_tensor(plan_, plan_.stages[stage_].outputs[i].view));
    from.push_back(results_[i]);
  }
  if (!to.empty()) at::_foreach_copy_(to, from);
}

}  // namespace ftorch::graph
