// A bounded store of samples, from which shuffled minibatches are drawn.
#pragma once

#include "archive/archive.hpp"
#include "tree/changes.hpp"

namespace ftorch {

class SampleBuffer final : public Object {
 public:
  static constexpr ObjectType kType{"a sample buffer"};
  // The inputs, then any targets.
  using Fields = std::vector<at::Tensor>;

  SampleBuffer(int64_t capacity, std::string_view policy, int64_t seed);

  int64_t size() const { return std::min(seen_, capacity_); }
  int64_t seen() const { return seen_; }
  void push(Fields samples);
  // Hands `accept` the first `field_count` fields. If it throws, the draw has not been made.
  void draw(int64_t count, size_t field_count, bool normalize,
            c10::function_ref<void(Fields)> accept);
  at::Tensor statistic(std::string_view name) const;

  void save(Archive& archive) const;
  void prepare_load(const Archive& archive, Changes& changes);

 private:
  struct Field {
    Field(const at::Tensor& like, int64_t capacity);
    void add_to_statistics(const at::Tensor& samples, int64_t seen);
    at::Tensor deviation(int64_t seen) const;
    at::Tensor normalized(const at::Tensor& samples, int64_t seen) const;

    at::Tensor rows;
    at::Tensor mean, squares;  // of each feature; `squares` sums the squared deviations
  };

  int64_t slot_for(int64_t sample) const;

  int64_t capacity_, seed_;
  bool is_ring_;
  int64_t seen_ = 0, draws_ = 0;
  std::vector<Field> fields_;
};

}  // namespace ftorch
