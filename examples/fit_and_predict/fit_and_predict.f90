!> Learns a noisy function of two variables, stops early and predicts, with no Python.
program fit_and_predict
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use ftorch, only: torch_manual_seed, torch_model, torch_model_fit, torch_model_perceptron, &
                    torch_model_predict, torch_model_save, torch_optim, torch_optim_Adam
  implicit none
  real(real32) :: x(2, 2200), truth(2200), y(2200), predicted(200)  ! samples come last
  type(torch_model) :: net
  type(torch_optim) :: opt

  call random_number(x)
  call random_number(y)
  truth = sin(4*x(1, :))*x(2, :)
  y = truth + 0.1*(y - 0.5)

  call torch_manual_seed(1)
  call torch_model_perceptron(net, [2, 32, 32, 1], "tanh")
  call torch_optim_Adam(opt, net, learning_rate=0.01_real64)
  call torch_model_fit(net, opt, x(:, :1600), y(:1600), epochs=1000, schedule="plateau", &
                       validation_inputs=x(:, 1601:2000), validation_targets=y(1601:2000), &
                       patience=10, log_file="fit.csv")
  call torch_model_predict(net, x(:, 2001:), predicted)
  call torch_model_save(net, "surrogate.safetensors")
  print "(a, f6.3)", "mean error on new samples:", sum(abs(predicted - truth(2001:)))/200
end program fit_and_predict
