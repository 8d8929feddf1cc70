#include "samples/sample_buffer.hpp"

#include <ATen/core/PhiloxRNGEngine.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/util/flat_hash_map.h>

#include <cstring>

#include "samples/rows.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

constexpr const char* kNames[] = {"input", "target"};

// Each sample and each draw has a stream of its own, so a buffer's random state is two counts.
class Stream {
 public:
  Stream(int64_t seed, uint64_t number) : engine_(seed, number) {}
  int64_t below(int64_t limit) {
    const uint64_t high = engine_(), bits = high << 32 | engine_();
    return static_cast<int64_t>(static_cast<__uint128_t>(bits) * limit >> 64);
  }

 private:
  at::Philox4_32 engine_;
};

// The start of a Fisher-Yates shuffle, which stores only the items that have moved.
std::vector<int64_t> choose(int64_t count, int64_t size, Stream stream) {
  ska::flat_hash_map<int64_t, int64_t> moved(2 * count);
  const auto item_at = [&](int64_t position) {
    const auto found = moved.find(position);
    return found == moved.end() ? position : found->second;
  };
  std::vector<int64_t> chosen(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t other = i + stream.below(size - i), displaced = item_at(i);
    chosen[i] = item_at(other);
    moved[other] = displaced;
  }
  return chosen;
}

at::Tensor empty_rows(const at::Tensor& like, int64_t count) {
  std::vector<int64_t> shape = like.sizes().vec();
  shape[0] = count;
  return at::empty(shape, like.scalar_type());
}

}  // namespace

SampleBuffer::Field::Field(const at::Tensor& like, int64_t capacity)
    : rows(empty_rows(like, capacity)),
      mean(at::zeros({like.dim() > 1 ? like.size(1) : 1}, at::kDouble)),
      squares(mean.clone()) {}

// Welford's update.
void SampleBuffer::Field::add_to_statistics(const at::Tensor& samples, int64_t seen) {
  const at::Tensor doubles = samples.to(at::kDouble);
  const double* value = doubles.const_data_ptr<double>();
  double *means = mean.mutable_data_ptr<double>(), *sums = squares.mutable_data_ptr<double>();
  const int64_t features = mean.numel(), points = rows.numel() / rows.size(0) / features;
  for (int64_t sample = 0; sample < samples.size(0); ++sample, value += features * points) {
    for (int64_t point = 0; point < points; ++point) {
      const double share = 1.0 / static_cast<double>((seen + sample) * points + point + 1);
      for (int64_t feature = 0; feature < features; ++feature) {
        const double x = value[feature * points + point], step = x - means[feature];
        means[feature] += step * share;
        sums[feature] += step * (x - means[feature]);
      }
    }
  }
}

at::Tensor SampleBuffer::Field::deviation(int64_t seen) const {
  return squares.div(seen * (rows.numel() / rows.size(0) / mean.numel())).sqrt();
}

at::Tensor SampleBuffer::Field::normalized(const at::Tensor& samples, int64_t seen) const {
  if (!samples.is_floating_point()) return samples;
  std::vector<int64_t> shape(std::max<int64_t>(samples.dim() - 1, 1), 1);
  shape[0] = -1;
  const at::Tensor spread = deviation(seen).view(shape);
  // A feature that never varies is only centred.
  return samples.sub(mean.view(shape)).div_(spread.add(spread.eq(0)));
}

SampleBuffer::SampleBuffer(int64_t capacity, std::string_view policy, int64_t seed)
    : Object(kType), capacity_(capacity), seed_(seed), is_ring_(policy == "ring") {
  FTORCH_REQUIRE(capacity >= 1, "capacity must be at least 1, not ", capacity);
  FTORCH_REQUIRE(is_ring_ || policy == "reservoir", "policy must be reservoir or ring, not '",
                 policy, "'");
}

// At or past the capacity for a sample that is dropped.
int64_t SampleBuffer::slot_for(int64_t sample) const {
  if (is_ring_ || sample < capacity_) return sample % capacity_;
  return Stream(seed_, 2 * sample).below(sample + 1);
}

void SampleBuffer::push(Fields samples) {
  const int64_t count = samples[0].size(0);
  FTORCH_REQUIRE(fields_.empty() || fields_.size() == samples.size(), "the earlier samples have ",
                 fields_.size() == 1 ? "no targets" : "targets");
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::string name = std::string("the ") + kNames[i] + "s";
    const at::Tensor& like = fields_.empty() ? samples[i] : fields_[i].rows;
    const at::IntArrayRef shape = samples[i].sizes().slice(1);
    FTORCH_REQUIRE(samples[i].size(0) == count, "there are ", counted(count, "input"), ", but ",
                   counted(samples[i].size(0), "target"));
    FTORCH_REQUIRE(std::ranges::count(shape, 0) == 0, name, " have no features");
    FTORCH_REQUIRE(shape == like.sizes().slice(1), "a sample of ", name, " has shape ", shape,
                   ", but earlier ones have ", like.sizes().slice(1));
    FTORCH_REQUIRE(c10::canCast(samples[i].scalar_type(), like.scalar_type()) && !like.is_complex(),
                   name, " are ", describe(samples[i].scalar_type()), ", which a buffer of ",
                   like.is_complex() ? "reals" : describe(like.scalar_type()), " cannot hold");
    samples[i] = samples[i].to(at::kCPU, like.scalar_type()).contiguous();
    require_finite_samples(samples[i], name);
  }
  if (count == 0) return;
  if (fields_.empty()) {
    std::vector<Field> fields;
    for (const at::Tensor& field : samples) fields.emplace_back(field, capacity_);
    fields_ = std::move(fields);
  }
  for (size_t i = 0; i < samples.size(); ++i) fields_[i].add_to_statistics(samples[i], seen_);
  for (int64_t sample = 0; sample < count; ++sample) {
    const int64_t slot = slot_for(seen_++);
    for (size_t i = 0; i < samples.size() && slot < capacity_; ++i) {
      const size_t bytes = samples[i].nbytes() / count;
      std::memcpy(static_cast<char*>(fields_[i].rows.mutable_data_ptr()) + slot * bytes,
                  static_cast<const char*>(samples[i].const_data_ptr()) + sample * bytes, bytes);
    }
  }
}

void SampleBuffer::draw(int64_t count, size_t field_count, bool normalize,
                        c10::function_ref<void(Fields)> accept) {
  FTORCH_REQUIRE(count <= size() && size() > 0, "cannot draw ", counted(count, "sample"),
                 " from a buffer that holds ", size());
  FTORCH_REQUIRE(field_count <= fields_.size(), "the buffer's samples have no targets");
  const std::vector<int64_t> chosen = choose(count, size(), Stream(seed_, 2 * draws_ + 1));
  Fields batch;
  for (const Field& field : std::span(fields_).first(field_count)) {
    const at::Tensor rows = empty_rows(field.rows, count);
    gather_rows(field.rows, chosen, rows);
    batch.push_back(normalize ? field.normalized(rows, seen_) : rows);
  }
  accept(std::move(batch));
  ++draws_;
}

at::Tensor SampleBuffer::statistic(std::string_view name) const {
  FTORCH_REQUIRE(seen_ > 0, "the buffer has been given no samples yet");
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (name == std::string(kNames[i]) + "_mean") return fields_[i].mean.clone();
    if (name == std::string(kNames[i]) + "_std") return fields_[i].deviation(seen_);
  }
  fail(FTORCH_BAD_ARGUMENT, "the buffer has no statistic '", name, "'");
}

void SampleBuffer::save(Archive& archive) const {
  archive.put_text("buffer.policy", is_ring_ ? "ring" : "reservoir");
  archive.put_integer("buffer.capacity", capacity_);
  archive.put_integer("buffer.seed", seed_);
  archive.put_integer("buffer.seen", seen_);
  archive.put_integer("buffer.draws", draws_);
  for (size_t i = 0; i < fields_.size(); ++i) {
    const std::string prefix = std::string("buffer.") + kNames[i];
    archive.put(prefix + ".samples", fields_[i].rows.narrow(0, 0, size()));
    archive.put(prefix + ".mean", fields_[i].mean);
    archive.put(prefix + ".squares", fields_[i].squares);
  }
}

void SampleBuffer::prepare_load(const Archive& archive, Changes& changes) {
  FTORCH_REQUIRE_SAVED(archive.contains("buffer.policy"), "holds no sample buffer");
  const std::string policy = archive.text("buffer.policy");
  const int64_t capacity = archive.count("buffer.capacity"), seen = archive.count("buffer.seen");
  FTORCH_REQUIRE_SAVED((policy == "ring") == is_ring_ && capacity == capacity_, "has a ", policy,
                       " of ", capacity, " samples, but this buffer is a ",
                       is_ring_ ? "ring" : "reservoir", " of ", capacity_);
  std::vector<Field> fields;
  for (const char* name : kNames) {
    const std::string prefix = std::string("buffer.") + name;
    if (seen == 0 || (!fields.empty() && !archive.contains(prefix + ".samples"))) break;
    const at::Tensor& rows = archive.get(prefix + ".samples");
    FTORCH_REQUIRE_SAVED(rows.dim() > 0 && rows.size(0) == std::min(seen, capacity) &&
                             rows.numel() > 0 && !rows.is_complex(),
                         "has unusable samples in its buffer: ", describe(rows));
    Field& field = fields.emplace_back(rows, capacity);
    field.rows.narrow(0, 0, rows.size(0)).copy_(rows);
    field.mean.copy_(archive.get_like(prefix + ".mean", field.mean));
    field.squares.copy_(archive.get_like(prefix + ".squares", field.squares));
  }
  changes.add([this, fields, seen, draws = archive.count("buffer.draws"),
               seed = archive.get("buffer.seed", at::kLong, {}).item<int64_t>()] {
    std::tie(fields_, seen_, draws_, seed_) = std::tie(fields, seen, draws, seed);
  });
}

}  // namespace ftorch
