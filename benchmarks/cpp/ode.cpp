#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/rand.h>

#include "bench.hpp"

// Arguments: members. The workload of fortran/ode.f90, with plain libtorch alone.
void time_workload(bool, const Arguments& arguments) {
  const auto number = [](double value) { return at::full({1}, value, at::kDouble); };
  const at::Tensor start = at::rand({3, std::stol(arguments.at(0))}, at::kDouble);
  const at::Tensor sigma = number(10), rho = number(28), beta = number(2.5), dt = number(0.01);
  for (const at::Tensor& parameter : {sigma, rho, beta}) parameter.set_requires_grad(true);
  print_time([&] {
    for (const at::Tensor& parameter : {sigma, rho, beta}) parameter.mutable_grad().reset();
    at::Tensor x = start[0], y = start[1], z = start[2];
    for (int step = 0; step < 50; ++step) {
      const at::Tensor dx = sigma * (y - x), dy = x * (rho - z) - y, dz = x * y - beta * z;
      x = x + dt * dx;
      y = y + dt * dy;
      z = z + dt * dz;
    }
    (x * x + y * y + z * z).mean().backward();
  });
}
