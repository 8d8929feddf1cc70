// ABI: buffers of samples.
#include "core/guard.hpp"
#include "ftorch/samples.h"
#include "samples/rows.hpp"
#include "samples/sample_buffer.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

SampleBuffer& buffer_of(ftorch_sample_buffer buffer) {
  return lookup<SampleBuffer>(buffer, "sample buffer");
}

// Calls use(inputs and any targets).
template <class Use>
void with_fields(const ftorch_operand operands[], int32_t count, Use use) {
  Loans::during([&](Loans& loans) {
    Operands in(required(operands, count, "operands"), 0, loans);
    std::vector<Operand> fields{in(0, "inputs")};
    FTORCH_REQUIRE(fields[0].is_given(), "inputs must be given");
    if (in(1, "targets").is_given()) fields.push_back(in(1, "targets"));
    use(fields);
    return true;
  });
}

// Where a field of a minibatch goes.
std::shared_ptr<Cell> destination(const Operand& field, ftorch_tensor tensor, bool samples_last) {
  if (field.form() == FTORCH_OPERAND_TENSOR) return share(lookup<Cell>(tensor, field.name()));
  return std::make_shared<Cell>(sample_array(field, samples_last), at::kCPU, false);
}

}  // namespace

ftorch_status ftorch_sample_buffer_create(ftorch_sample_buffer* buffer, int64_t capacity,
                                          const char* optional_policy,
                                          const int32_t* optional_seed) {
  return guard(__func__, [&] {
    const int64_t seed = optional_seed ? *optional_seed : random_seed();
    give_handle(buffer, std::make_shared<SampleBuffer>(
                            capacity, optional_policy ? optional_policy : "reservoir", seed));
  });
}

ftorch_status ftorch_sample_buffer_push(ftorch_sample_buffer buffer,
                                        const ftorch_operand operands[], int32_t count,
                                        bool samples_last) {
  return guard(__func__, [&] {
    with_fields(operands, count, [&](const std::vector<Operand>& fields) {
      SampleBuffer::Fields samples;
      for (const Operand& field : fields) samples.push_back(read_one(field, samples_last));
      buffer_of(buffer).push(std::move(samples));
    });
  });
}

ftorch_status ftorch_sample_buffer_draw(ftorch_sample_buffer buffer,
                                        const ftorch_operand operands[], int32_t count,
                                        bool samples_last, ftorch_flag normalize) {
  return guard(__func__, [&] {
    with_fields(operands, count, [&](const std::vector<Operand>& fields) {
      std::vector<std::shared_ptr<Cell>> cells;
      for (const Operand& field : fields) {
        cells.push_back(destination(field, operands[cells.size()].tensor, samples_last));
        FTORCH_REQUIRE(cells.back()->variable().dim() > 0, field.name(),
                       " must have a dimension of samples");
      }
      const auto store = [&](SampleBuffer::Fields batch) {
        for (size_t i = 0; i < cells.size(); ++i) {
          const at::Tensor& form = cells[i]->variable();
          batch[i] =
              cells[i]->prepare_store(conform(batch[i], form.sizes(), form.scalar_type(),
                                              form.device(), "the minibatch", fields[i].name()),
                                      /*is_new=*/true);
        }
        for (size_t i = 0; i < cells.size(); ++i) cells[i]->commit_store(std::move(batch[i]));
      };
      buffer_of(buffer).draw(cells[0]->variable().size(0), cells.size(), flag_or(normalize, false),
                             store);
    });
  });
}

ftorch_status ftorch_sample_buffer_size(ftorch_sample_buffer buffer, int64_t* count) {
  return guard(__func__, [&] { required(count, "count") = buffer_of(buffer).size(); });
}

ftorch_status ftorch_sample_buffer_seen(ftorch_sample_buffer buffer, int64_t* count) {
  return guard(__func__, [&] { required(count, "count") = buffer_of(buffer).seen(); });
}

ftorch_status ftorch_sample_buffer_statistic(ftorch_tensor* target, ftorch_sample_buffer buffer,
                                             const char* name) {
  return guard(__func__, [&] {
    store_result(target, /*is_new=*/true,
                 [&](Loans&) { return buffer_of(buffer).statistic(&required(name, "name")); });
  });
}
