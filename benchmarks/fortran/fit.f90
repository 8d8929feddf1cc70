!> Arguments: file, samples, batch, epochs, inputs, outputs. Times one whole call of fit.
program time_fit
  use, intrinsic :: iso_fortran_env, only: real32
  use ftorch, only: torch_model, torch_model_fit, torch_model_load, torch_optim, &
                    torch_optim_Adam, torch_set_num_threads
  use timing, only: number, stopwatch, word
  implicit none
  real(real32), allocatable :: x(:, :), y(:, :)
  type(torch_model) :: net
  type(torch_optim) :: optimizer
  type(stopwatch) :: watch

  call torch_set_num_threads(1)
  allocate (x(number(5), number(2)), y(number(6), number(2)))
  call random_number(x)
  call random_number(y)
  call torch_model_load(net, word(1))
  call torch_optim_Adam(optimizer, net)
  do while (watch%running())
    call torch_model_fit(net, optimizer, x, y, number(4), batch_size=number(3), progress="none")
  end do
end program time_fit
