// ABI: data-parallel training.
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "checkpoint/checkpoint.hpp"
#include "core/guard.hpp"
#include "core/libtorch.hpp"
#include "distributed/placement.hpp"
#include "ftorch/distributed.h"
#include "ftorch/loss.h"
#include "model/model.hpp"
#include "optim/replicas.hpp"

using namespace ftorch;
using distributed::Communicator;
using optim::Optimizer;
using optim::Replicas;

namespace {

Optimizer& optimizer_of(ftorch_optim optim) {
  return lookup<Optimizer>(optim, "optimizer");
}

Replicas::Options options_of(const Optimizer& optimizer, const int32_t* reduction,
                             const int32_t* bucket_bytes, ftorch_flag shared_memory,
                             ftorch_flag device_buffers) {
  FTORCH_REQUIRE(!reduction || *reduction == FTORCH_REDUCE_MEAN || *reduction == FTORCH_REDUCE_SUM,
                 "the reduction must be the mean or the sum");
  FTORCH_REQUIRE(!bucket_bytes || *bucket_bytes >= 8, "bucket_bytes must be at least 8, not ",
                 *bucket_bytes);
  Replicas::Options options{reduction ? *reduction == FTORCH_REDUCE_SUM : optimizer.needs_loss(),
                            {}};
  if (bucket_bytes) options.buckets.bytes = *bucket_bytes;
  options.buckets.shared_memory = flag_or(shared_memory, true);
  if (device_buffers != FTORCH_ABSENT) options.buckets.device_buffers = device_buffers != 0;
  return options;
}

void average(ftorch_optim optim, c10::function_ref<NamedCells()> find) {
  Replicas* replicas = optimizer_of(optim).replicas();
  replicas ? replicas->average("torch_optim_average_buffers", find) : (void)find();
}

}  // namespace

ftorch_status ftorch_optim_distribute(ftorch_optim optim, const ftorch_transport* transport,
                                      const int32_t* optional_reduction,
                                      const int32_t* optional_bucket_bytes,
                                      ftorch_flag shared_memory, ftorch_flag device_buffers) {
  return guard(__func__, [&] {
    auto ranks = std::make_unique<Communicator>(required(transport, "transport"));
    Replicas::Options options;
    ranks->meet("torch_optim_distribute", [&] {
      options = options_of(optimizer_of(optim), optional_reduction, optional_bucket_bytes,
                           shared_memory, device_buffers);
    });
    Replicas::distribute(optimizer_of(optim), std::move(ranks), options);
  });
}

ftorch_status ftorch_mpi_local_rank(const ftorch_transport* transport, int32_t* rank) {
  return guard(__func__, [&] {
    Communicator ranks(required(transport, "transport"));
    ranks.meet("torch_mpi_local_rank", [&] { required(rank, "rank"); });
    *rank = find_placement(ranks).local_rank;
  });
}

ftorch_status ftorch_mpi_device_index(const ftorch_transport* transport,
                                      const int32_t* optional_device_type, int32_t* index) {
  return guard(__func__, [&] {
    Communicator ranks(required(transport, "transport"));
    int count = 1;
    ranks.meet("torch_mpi_device_index", [&] {
      required(index, "index");
      const ftorch_device wanted{optional_device_type ? *optional_device_type : FTORCH_CUDA,
                                 FTORCH_ABSENT};
      const c10::Device device = available_device(&wanted);
      if (!device.is_cpu()) count = c10::impl::getDeviceGuardImpl(device.type())->deviceCount();
    });
    *index = find_placement(ranks).local_rank % count;
  });
}

ftorch_status ftorch_optim_set_sample_count(ftorch_optim optim, double count) {
  return replayable_guard(__func__, [&] {
    const auto set = [count, optimizer = share(optimizer_of(optim))] {
      if (Replicas* replicas = optimizer->replicas()) {
        replicas->weighting.sample_count = count;
      } else {
        optim::kNonNegative.require("the sample count", count);
        optimizer->early_sample_count = count;
      }
    };
    repeat_on_replay(set, count);
  });
}

ftorch_status ftorch_optim_reduce_gradients(ftorch_optim optim) {
  return replayable_guard(__func__, [&] {
    repeat_on_replay([optimizer = share(optimizer_of(optim))] {
      if (optimizer->replicas()) optimizer->replicas()->reduce("torch_optim_reduce_gradients");
    });
  });
}

ftorch_status ftorch_optim_reduce_value(ftorch_optim optim, double* value) {
  return guard(__func__, [&] {
    required(value, "value");
    if (Replicas* replicas = optimizer_of(optim).replicas()) {
      *value = replicas->reduce_value("torch_optim_reduce_value", *value);
    }
  });
}

ftorch_status ftorch_optim_average_buffers(ftorch_optim optim, ftorch_model model) {
  return guard(__func__,
               [&] { average(optim, [&] { return state_cells(lookup<Model>(model, "model")); }); });
}

ftorch_status ftorch_optim_average_tree(ftorch_optim optim, ftorch_tree tree) {
  return guard(__func__,
               [&] { average(optim, [&] { return lookup<Tree>(tree, "tree").leaves(); }); });
}
