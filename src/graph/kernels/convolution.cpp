// Small convolutions as matrix products over patches. ATen spends far longer setting them up.
#include <algorithm>
#include <optional>

#include "graph/kernels/kernel.hpp"
#include "graph/kernels/vector_math.hpp"

namespace ftorch::graph {
namespace {

// Beyond these, ATen's threads and blocked layouts win.
constexpr int64_t kMostProducts = 1 << 24, kMostPatchElements = 1 << 16;

// One sample's patches are a matrix, with a row for each channel and tap, and a column for each
// position in the output.
class Patches {
 public:
  // The three arguments from `first` are the stride, padding and dilation.
  Patches(const View& image, const View& weight, const View& out, const Argument* first)
      : channels_(image.shape[1]), channel_stride_(image.strides[1]) {
    const size_t rank = image.shape.size() - 2;
    // Missing dimensions have one element.
    const auto padded = [rank](c10::IntArrayRef values, int64_t missing) {
      std::array all{missing, missing, missing};
      for (size_t dim = 0; dim < rank; ++dim) {
        all[3 - rank + dim] = values[values.size() == 1 ? 0 : values.size() - rank + dim];
      }
      return all;
    };
    const auto extents = padded(image.shape, 1), strides = padded(image.strides, 0);
    const auto taps = padded(weight.shape, 1), positions = padded(out.shape, 1);
    const auto step = padded(first[0].literal.toIntVector(), 1);
    const auto padding = padded(first[1].literal.toIntVector(), 0);
    const auto dilation = padded(first[2].literal.toIntVector(), 1);
    taps_ = taps[0] * taps[1] * taps[2];
    positions_ = positions[0] * positions[1] * positions[2];
    step_ = step[2] * strides[2];
    for (int64_t line = 0; line < taps_ * positions_ / positions[2]; ++line) {
      const int64_t tap = line / (positions[0] * positions[1]);
      const std::array tap_index{tap / taps[2] / taps[1], tap / taps[2] % taps[1], tap % taps[2]};
      const auto index = [&](int dim, int64_t position) {
        return position * step[dim] + tap_index[dim] * dilation[dim] - padding[dim];
      };
      const auto is_inside = [&](int dim, int64_t at) { return at >= 0 && at < extents[dim]; };
      const int64_t z = index(0, line / positions[1] % positions[0]);
      const int64_t y = index(1, line % positions[1]);
      int64_t begin = 0, end = is_inside(0, z) && is_inside(1, y) ? positions[2] : 0;
      while (begin < end && !is_inside(2, index(2, begin))) ++begin;
      while (begin < end && !is_inside(2, index(2, end - 1))) --end;
      if (begin == end) continue;
      runs_.push_back({line * positions[2] + begin,
                       z * strides[0] + y * strides[1] + index(2, begin) * strides[2],
                       end - begin});
    }
  }

  int64_t rows() const { return channels_ * taps_; }
  int64_t columns() const { return positions_; }

  // Calls visit(element of the matrix, element of the image) for all but the padding.
  template <class Real, class Pixel, class Visit>
  void for_each(Real* matrix, Pixel* image, Visit visit) const {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (const Run& run : runs_) {
        Real* cell = matrix + channel * taps_ * positions_ + run.in_matrix;
        Pixel* pixel = image + channel * channel_stride_ + run.in_image;
        if (step_ == 1) {
#pragma GCC ivdep
          for (int64_t i = 0; i < run.length; ++i) visit(cell[i], pixel[i]);
        } else {
          for (int64_t i = 0; i < run.length; ++i) visit(cell[i], pixel[i * step_]);
        }
      }
    }
  }

  template <class Real>
  void gather(Real* matrix, const Real* image) const {
    for_each(matrix, image, [](Real& cell, Real pixel) { cell = pixel; });
  }

 private:
  struct Run {
    int64_t in_matrix, in_image, length;
  };
  int64_t channels_, channel_stride_, taps_, positions_, step_;
  std::vector<Run> runs_;
};

// Whether the dimensions from `first` on are one row-major run.
bool is_packed(const View& view, size_t first) {
  int64_t expected = 1;
  for (size_t dim = view.shape.size(); dim-- > first; expected *= view.shape[dim]) {
    if (view.shape[dim] != 1 && view.strides[dim] != expected) return false;
  }
  return true;
}

// The arguments from `options` are the stride, padding, dilation, transposed, its padding, groups.
bool is_small_and_plain(const View& image, const View& weight, const View& out,
                        const Argument* options) {
  if (image.size() == 0 || out.size() == 0 || image.shape.size() != weight.shape.size())
    return false;
  const int64_t taps = weight.size() / weight.shape[0];
  return !options[3].literal.toBool() && options[5].literal.toInt() == 1 && is_packed(weight, 0) &&
         is_packed(out, 2) && out.size() * taps <= kMostProducts &&
         out.size() / out.shape[0] / out.shape[1] * taps <= kMostPatchElements;
}

template <class Real>
Kernel forward_kernel(const Call& call) {
  const View &image = call.arguments[0].views[0], &weight = call.arguments[1].views[0];
  const View& out = call.results[0];
  const View bias = call.arguments[2].views.empty() ? View() : call.arguments[2].views[0];
  if (!is_small_and_plain(image, weight, out, &call.arguments[3])) return {};
  return [=, patches = Patches(image, weight, out, &call.arguments[3])](std::byte* const* buffers) {
    const int64_t rows = patches.rows(), columns = patches.columns(), filters = weight.shape[0];
    std::vector<Real> matrix(rows * columns);
    const Real* offsets = Address<Real>(bias).in(buffers);
    for (int64_t sample = 0; sample < image.shape[0]; ++sample) {
      Real* result = Address<Real>(out).in(buffers) + sample * out.strides[0];
      for (int64_t filter = 0; filter < filters && offsets; ++filter) {
        std::fill_n(result + filter * out.strides[1], columns, offsets[filter * bias.strides[0]]);
      }
      patches.gather(matrix.data(), Address<Real>(image).in(buffers) + sample * image.strides[0]);
      vector_code<Real>()->multiply({{result, out.strides[1], 1},
                                     {offsets ? result : nullptr, out.strides[1], 1},
                                     {Address<Real>(weight).in(buffers), rows, 1},
                                     {matrix.data(), columns, 1},
                                     filters,
                                     columns,
                                     rows});
    }
  };
}

template <class Real>
Kernel backward_kernel(const Call& call) {
  const View &seed = call.arguments[0].views[0], &image = call.arguments[1].views[0];
  const View& weight = call.arguments[2].views[0];
  const View &to_image = call.results[0], &to_weight = call.results[1], &to_bias = call.results[2];
  const Argument* options = &call.arguments[4];
  const auto wanted = call.arguments[10].literal.toBoolList();
  // ATen may return a gradient that was not asked for, and then nothing reads it.
  const bool for_image = wanted[0], for_weight = wanted[1], for_bias = wanted[2];
  if (!is_small_and_plain(image, weight, seed, options) ||
      (for_weight && !is_packed(to_weight, 0)) || (for_image && !is_packed(to_image, 0))) {
    return {};
  }
  return [=, patches = Patches(image, weight, seed, options),
          spread = Patches(for_image ? to_image : image, weight, seed, options)](
             std::byte* const* buffers) {
    const auto at = [&](const View& view) { return Address<Real>(view).in(buffers); };
    const int64_t rows = patches.rows(), columns = patches.columns(), filters = weight.shape[0];
    std::vector<Real> matrix(rows * columns), pulled(for_image ? rows * columns : 0);
    std::vector<double> totals(filters);
    if (for_image) std::fill_n(at(to_image), to_image.size(), 0);
    for (int64_t sample = 0; sample < image.shape[0]; ++sample) {
      const Matrix<const Real> incoming{at(seed) + sample * seed.strides[0], seed.strides[1], 1};
      if (for_weight) {
        patches.gather(matrix.data(), at(image) + sample * image.strides[0]);
        const VectorCode<Real>& code = *vector_code<Real>();
        (filters <= 3 ? code.multiply_by_dots
                      : code.multiply)({{at(to_weight), rows, 1},
                                        {sample > 0 ? at(to_weight) : nullptr, rows, 1},
                                        incoming,
                                        {matrix.data(), 1, columns},
                                        filters,
                                        rows,
                                        columns});
      }
      if (for_image) {
        vector_code<Real>()->multiply({{pulled.data(), columns, 1},
                                       {},
                                       {at(weight), 1, rows},
                                       incoming,
                                       rows,
                                       columns,
                                       filters});
        spread.for_each(pulled.data(), at(to_image) + sample * to_image.strides[0],
                        [](Real cell, Real& pixel) { pixel += cell; });
      }
      for (int64_t filter = 0; filter < filters && for_bias; ++filter) {
        const Real* row = incoming.data + filter * incoming.row_stride;
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t i = 0; i < columns; ++i) total += row[i];
        totals[filter] += total;
      }
    }
    if (for_bias) std::ranges::copy(totals, at(to_bias));
  };
}

}  // namespace

Kernel convolution_kernel(const Call& call) {
  const bool is_backward = call.name() == "convolution_backward";
  if (!is_backward && call.name() != "convolution") return {};
  return for_real_kind(call, [&]<class Real>(Real) {
    if (vector_code<Real>() == nullptr) return Kernel();
    return is_backward ? backward_kernel<Real>(call) : forward_kernel<Real>(call);
  });
}

}  // namespace ftorch::graph
