// The rule behind each row of the header's table of optimizers.
#include "optim/algorithm.hpp"

#include "optim/elementwise.hpp"
#include "optim/rules/adam.hpp"
#include "optim/rules/sgd.hpp"

namespace ftorch::optim {

std::unique_ptr<Algorithm> make_algorithm(int32_t code) {
  switch (code) {
    case FTORCH_OPTIM_SGD:
      return std::make_unique<Elementwise<Sgd>>();
    case FTORCH_OPTIM_ADAM:
      return std::make_unique<Elementwise<Adam>>();
    case FTORCH_OPTIM_ADAMW:
      return std::make_unique<Elementwise<AdamW>>();
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown optimizer ", code);
}

}  // namespace ftorch::optim
