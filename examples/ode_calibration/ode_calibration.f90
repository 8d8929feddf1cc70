!> Finds the four rates of a predator-prey model from observed trajectories, by differentiating
!> through a Runge-Kutta integration. The optional argument is the number of iterations.
! allow(use-all)
program ode_calibration
  use, intrinsic :: iso_fortran_env, only: wp => real64
  use ftorch
  use ftorch_math, only: convert, element, exp, log, mean, stack, take
  implicit none
  integer, parameter :: steps = 12
  real(wp), parameter :: dt = 0.25_wp, true_rates(4) = [1.1_wp, 0.4_wp, 0.1_wp, 0.5_wp]
  real(wp), target :: log_rates(4) = log([0.8_wp, 0.3_wp, 0.2_wp, 0.3_wp])
  real(wp), target :: populations(2, 3) = reshape([10, 2, 4, 1, 6, 5], [2, 3])  ! (species, runs)
  type(torch_tensor) :: start, unknowns, observed(steps), rates, state, loss
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  character(len=20) :: argument
  integer :: iterations, iteration, step
  logical :: replayed

  call get_command_argument(1, argument)
  iterations = 400
  if (argument /= "") read (argument, *) iterations
  call torch_tensor_from_array(start, populations, torch_kCPU)
  call torch_tensor_from_array(unknowns, log_rates, torch_kCPU, requires_grad=.true.)
  call torch_optim_Adam(optimizer, [unknowns], learning_rate=0.05_wp)

  rates = convert(true_rates)
  state = start
  do step = 1, steps
    state = advanced(state)
    observed(step) = log(state)
  end do

  print "(a)", "# loss, then the rates"
  do iteration = 1, iterations
    call graph%begin(replayed)
    if (.not. replayed) call train()
    call graph%end()
    print "(*(es24.15e3))", loss%item(), exp(log_rates)
  end do
  print "(2a)", "# path: ", graph%path()

contains

  type(torch_tensor) function tendency(u)
    type(torch_tensor), intent(in) :: u
    type(torch_tensor) :: prey, predators
    prey = take(u, 1, 1)
    predators = take(u, 1, 2)
    tendency = stack(prey*(element(rates, 1) - element(rates, 2)*predators), &
                     predators*(element(rates, 3)*prey - element(rates, 4)))
  end function tendency

  type(torch_tensor) function advanced(u)
    type(torch_tensor), intent(in) :: u
    type(torch_tensor) :: k1, k2, k3, k4
    k1 = tendency(u)
    k2 = tendency(u + dt/2*k1)
    k3 = tendency(u + dt/2*k2)
    k4 = tendency(u + dt*k3)
    advanced = u + dt/6*(k1 + 2*k2 + 2*k3 + k4)
  end function advanced

  subroutine train()
    type(torch_tensor) :: u
    integer :: n
    call optimizer%zero_grad()
    rates = exp(unknowns)
    u = start
    loss = convert(0.0_wp)
    do n = 1, steps
      u = advanced(u)
      loss = loss + mean((log(u) - observed(n))**2)/steps
    end do
    call torch_tensor_backward(loss)
    call optimizer%step()
  end subroutine train

end program ode_calibration
