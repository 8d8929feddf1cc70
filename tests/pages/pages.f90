!> Gives each Fortran fragment of the manual the variables that it assumes, and runs it.
!> test_pages.py writes the second block of fit.md to fit_2.inc, and so on.
! allow(use-all)
module manual
  use, intrinsic :: iso_fortran_env, only: int8, int64, real64
  use ftorch
  use ftorch_math
  implicit none
  private
  public :: run_all

  type :: my_grid
    real(real64) :: dt = 0.1_real64
  end type my_grid

  type :: settings
    real(real64) :: drag = 1, mixing(3) = 1
  end type settings

  real(real64), target :: inputs(2, 2), goals(2, 2)
  type(torch_tensor) :: x, y, prediction, loss
  type(torch_model) :: net, model
  type(torch_optim) :: opt
  integer :: step, steps = 20

contains

  subroutine run_all()
    call readme()
    call calibration()
    call checkpoints()
    call derivatives()
    call expressions_and_losses()
    call fit()
    call models()
    call solvers()
    call training()
  end subroutine run_all

  subroutine start()
    call simulate(inputs, goals)
    call torch_tensor_from_array(x, inputs, torch_kCPU, requires_grad=.true.)
    call torch_tensor_from_array(y, goals, torch_kCPU)
    call torch_model_perceptron(net, [2, 4, 2], "tanh", dtype=torch_kFloat64)
    call torch_optim_Adam(opt, net)
    call torch_delete(loss)
    model = net
  end subroutine start

  subroutine simulate(first, second)
    class(*), intent(inout) :: first(:, :), second(:, :)
    call fill_one(first)
    call fill_one(second)
  end subroutine simulate

  subroutine fill_one(array)
    class(*), intent(inout) :: array(:, :)
    select type (array)
    type is (real(kind(1.0)))
      call random_number(array)
    type is (real(real64))
      call random_number(array)
    end select
  end subroutine fill_one

  subroutine readme()
    include "README_1.inc"
  end subroutine readme

  subroutine calibration()
    real(real64), target :: theta(2), cost, g(2), largest
    type(torch_tensor) :: p
    theta = 1
    largest = 2
    include "calibration_1.inc"
    if (any(abs(theta - [0, 2]) > 1e-6)) error stop "the optimum is on the bounds"
  contains
    subroutine my_adjoint(point, value, gradient)
      real(real64), intent(in) :: point(2)
      real(real64), intent(out) :: value, gradient(2)
      gradient = point - [-1, 3]
      value = sum(gradient**2)/2
    end subroutine my_adjoint
  end subroutine calibration

  subroutine checkpoints()
    type(torch_scheduler) :: sched
    integer(int8), allocatable :: bytes(:)
    integer :: n, unit
    call start()
    call torch_scheduler_StepLR(sched, opt, 1)
    n = 7
    open (newunit=unit, file="restart", form="unformatted", action="write")
    include "checkpoints_1.inc"
    include "checkpoints_2.inc"
    close (unit)
  end subroutine checkpoints

  subroutine derivatives()
    integer, parameter :: points = 3
    real(real64), parameter :: nu = 0.1_real64
    type(torch_tensor) :: u, ux, uxx, stress, strain
    call start()
    include "derivatives_1.inc"
    call torch_tensor_ones(strain, 2, [6_int64, 3_int64], torch_kFloat64, torch_kCPU, &
                           requires_grad=.true.)
    stress = 2*strain
    block
      include "derivatives_2.inc"
      if (abs(sum(tangent) - 2*6*points) > 1e-9) error stop "the tangent is twice the identity"
    end block
    block
      real(real64) :: x(2, 2), y(2, 2), x_bar(2, 2), y_bar(2, 2)
      call simulate(x, y_bar)
      include "derivatives_3.inc"
    end block
  end subroutine derivatives

  subroutine expressions_and_losses()
    type(torch_tensor) :: w, w1, w2, a, b, goal, penalty, values_and_vectors(2)
    real(real64), parameter :: cell_areas(2) = [1, 2]
    call start()
    w = 2*x
    w1 = w
    w2 = w
    a = y
    b = y
    goal = y
    prediction = x
    block
      include "expressions_1.inc"
    end block
    include "expressions_2.inc"
    block
      include "expressions_3.inc"
    end block
    include "losses_1.inc"
  end subroutine expressions_and_losses

  include "fit_2.inc"

  subroutine fit()
    real(real64) :: x(2, 40), y(1, 40), xv(2, 9), yv(1, 9), x_new(2, 3), y_new(1, 3)
    real(real64) :: columns(2, 5), tendencies(2, 5)
    type(torch_history) :: history
    call simulate(x, y)
    call simulate(xv, yv)
    call simulate(x_new, y_new)
    include "fit_1.inc"
    call torch_model_fit(net, opt, x, y + 1, epochs=1, objective=relative_error)
    block
      include "fit_3.inc"
    end block
  end subroutine fit

  subroutine one_training_step()
    call opt%zero_grad()
  end subroutine one_training_step

  subroutine models()
    real(real64), parameter :: mean(2) = 1, std(2) = 2
    type(torch_model) :: small
    include "models_1.inc"
  end subroutine models

  subroutine forward(io)
    type(torch_call), intent(inout) :: io
    io%outputs(1)%values = io%inputs(1)%values + 0.1_real64*io%inputs(2)%values
  end subroutine forward

  subroutine my_adjoint(grid, u, next_bar, u_bar, forcing_bar)
    type(my_grid), intent(in) :: grid
    real(real64), intent(in) :: u(:), next_bar(size(u))
    real(real64), intent(out) :: u_bar(:), forcing_bar(:)
    u_bar = next_bar
    forcing_bar = grid%dt*next_bar
  end subroutine my_adjoint

  include "solvers_2.inc"

  subroutine solvers()
    type(my_grid), target :: grid
    type(torch_operation) :: solver
    type(torch_model) :: closure
    type(torch_tensor) :: u, forcing
    call start()
    closure = net
    u = x
    include "solvers_1.inc"
    call torch_operation_check(solver, [u, forcing])
    call rollout(u, advance)
  end subroutine solvers

  subroutine advance(io)
    type(torch_call), intent(inout) :: io
    io%state(2) = io%state(2) + sum(io%state(1))
  end subroutine advance

  subroutine rollout(u, step)
    type(torch_tensor), intent(inout) :: u
    procedure(torch_routine) :: step
    type(my_grid), target :: problem
    type(torch_tensor) :: cost
    cost = sum(u)
    include "solvers_3.inc"
  end subroutine rollout

  subroutine training()
    type(settings), target :: config
    type(torch_ema) :: ema
    type(torch_tensor) :: average, parameter
    integer :: it, n
    call start()
    n = 100
    block
      include "plans_1.inc"
      if (graph%path() /= "replay") error stop "the graph replays"
    end block
    block
      include "schedules_1.inc"
    end block
    call torch_model_get_tensor(parameter, model, "0.weight")
    include "training_1.inc"
    block
      include "trees_1.inc"
    end block
  contains
    subroutine fill(first, second)
      real(real64), intent(inout) :: first(:, :), second(:, :)
      call simulate(first, second)
    end subroutine fill
  end subroutine training

end module manual

program pages
  use manual, only: run_all
  implicit none
  call run_all()
  print "(a)", "all ran"
end program pages
