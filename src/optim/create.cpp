// What stands behind each row of the header's table of optimizers.
#include "optim/elementwise.hpp"
#include "optim/lbfgs/lbfgs_optimizer.hpp"
#include "optim/rule_optimizer.hpp"
#include "optim/rules/adadelta.hpp"
#include "optim/rules/adafactor.hpp"
#include "optim/rules/adagrad.hpp"
#include "optim/rules/adam.hpp"
#include "optim/rules/asgd.hpp"
#include "optim/rules/muon.hpp"
#include "optim/rules/rmsprop.hpp"
#include "optim/rules/rprop.hpp"
#include "optim/rules/sgd.hpp"

namespace ftorch::optim {
namespace {

template <class Chosen>
std::shared_ptr<Optimizer> over(const char* name) {
  return std::make_shared<RuleOptimizer>(name, std::make_unique<Chosen>());
}

std::shared_ptr<Optimizer> without_parameters(int32_t code) {
  switch (code) {
    case FTORCH_OPTIM_SGD:
      return over<Elementwise<Sgd>>("SGD");
    case FTORCH_OPTIM_ADAM:
      return over<Elementwise<Adam>>("Adam");
    case FTORCH_OPTIM_ADAMW: {
      auto adam = std::make_unique<Elementwise<Adam>>();
      adam->weight_decay = 1e-2;
      adam->decoupled_weight_decay = 1;
      return std::make_shared<RuleOptimizer>("AdamW", std::move(adam));
    }
    case FTORCH_OPTIM_RMSPROP:
      return over<Elementwise<RmsProp>>("RMSprop");
    case FTORCH_OPTIM_ADAGRAD:
      return over<Elementwise<Adagrad>>("Adagrad");
    case FTORCH_OPTIM_ADADELTA:
      return over<Elementwise<Adadelta>>("Adadelta");
    case FTORCH_OPTIM_ADAMAX:
      return over<Elementwise<Adamax>>("Adamax");
    case FTORCH_OPTIM_NADAM:
      return over<Elementwise<NAdam>>("NAdam");
    case FTORCH_OPTIM_RADAM:
      return over<Elementwise<RAdam>>("RAdam");
    case FTORCH_OPTIM_ASGD:
      return over<Elementwise<Asgd>>("ASGD");
    case FTORCH_OPTIM_RPROP:
      return over<Elementwise<Rprop>>("Rprop");
    case FTORCH_OPTIM_ADAFACTOR:
      return over<Adafactor>("Adafactor");
    case FTORCH_OPTIM_MUON:
      return over<Muon>("Muon");
    case FTORCH_OPTIM_LBFGS:
      return std::make_shared<LbfgsOptimizer>();
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown optimizer ", code);
}

}  // namespace

std::shared_ptr<Optimizer> Optimizer::create(int32_t code, const NamedCells& parameters,
                                             std::span<const ftorch_option> options) {
  auto optimizer = without_parameters(code);
  optimizer->add_group(parameters, options);
  return optimizer;
}

}  // namespace ftorch::optim
