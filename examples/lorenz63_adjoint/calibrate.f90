!> Finds the three constants of Lorenz-63 from a trajectory. The model and its adjoint are plain
!> Fortran; L-BFGS sees only the cost and the gradient, and keeps every trial inside the bounds.
program calibrate
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch, only: torch_kCPU, torch_optim, torch_optim_LBFGS, torch_optim_set_bounds, &
                    torch_tensor, torch_tensor_from_array, torch_tensor_set_gradient
  implicit none
  integer, parameter :: steps = 100
  real(real64), parameter :: dt = 0.005d0
  real(real64), target :: theta(3) = [5d0, 22d0, 1.5d0]  ! sigma, rho and beta
  real(real64) :: observed(3, 0:steps), cost, gradient(3)
  type(torch_tensor) :: p
  type(torch_optim) :: optimizer

  observed = trajectory([10d0, 28d0, 8d0/3])
  call torch_tensor_from_array(p, theta, torch_kCPU, requires_grad=.true.)
  call torch_optim_LBFGS(optimizer, [p])
  call torch_optim_set_bounds(optimizer, p, lower=0.5d0, upper=[20d0, 40d0, 4d0])

  do while (.not. optimizer%finished())
    call misfit(theta, cost, gradient)
    print "(i4, es12.3, 3f12.6)", optimizer%evaluations() + 1, cost, theta
    call torch_tensor_set_gradient(p, gradient)
    call optimizer%step(loss=cost)  ! puts the next trial, and at last the best, into theta
  end do
  print "(a)", optimizer%finish_reason()
  print "(a, 3f14.9)", "sigma, rho, beta:", theta

contains

  !> By Euler's method.
  function trajectory(theta) result(states)
    real(real64), intent(in) :: theta(3)
    real(real64) :: states(3, 0:steps)
    integer :: n
    states(:, 0) = [1d0, 2d0, 20d0]
    do n = 0, steps - 1
      associate (x => states(1, n), y => states(2, n), z => states(3, n))
        states(:, n + 1) = [x, y, z] + dt*[theta(1)*(y - x), x*(theta(2) - z) - y, x*y - theta(3)*z]
      end associate
    end do
  end function trajectory

  !> Half the mean squared distance from the observations, and its gradient by the adjoint.
  subroutine misfit(theta, cost, gradient)
    real(real64), intent(in) :: theta(3)
    real(real64), intent(out) :: cost, gradient(3)
    real(real64) :: states(3, 0:steps), a(3)  ! a is d cost / d state
    integer :: n
    states = trajectory(theta)
    cost = sum((states - observed)**2)/(2*steps)
    gradient = 0
    a = 0
    do n = steps - 1, 0, -1
      a = a + (states(:, n + 1) - observed(:, n + 1))/steps
      associate (x => states(1, n), y => states(2, n), z => states(3, n))
        gradient = gradient + dt*a*[y - x, x, -z]
        a = a + dt*[-theta(1)*a(1) + (theta(2) - z)*a(2) + y*a(3), &
                    theta(1)*a(1) - a(2) + x*a(3), &
                    -x*a(2) - theta(3)*a(3)]
      end associate
    end do
  end subroutine misfit

end program calibrate
