!> Trains a closure through several steps of a coarse solver, so that it follows a fine one.
!> solver_in_the_loop.py makes closure.pt2. The optional argument is the number of iterations.
! allow(use-all)
program solver_in_the_loop
  use, intrinsic :: iso_fortran_env, only: wp => real64
  use burgers, only: advance, burgers_grid
  use burgers_operation, only: adjoint, forward
  use ftorch
  use ftorch_math, only: cshift, mean, stack, take
  implicit none
  integer, parameter :: cells = 32, refinement = 8, substeps = 20, snapshots = 60, window = 6
  type(burgers_grid), target :: coarse = burgers_grid(cells, dt=0.008_wp)
  real(wp) :: truth(cells, 0:snapshots), final(cells)
  real(wp), target :: episode(cells, 0:window)
  type(torch_operation) :: solver
  type(torch_model) :: closure
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  type(torch_no_grad) :: inference
  type(torch_tensor) :: goals, u, loss
  character(len=20) :: argument
  integer :: iterations, iteration, first, step
  logical :: replayed

  call get_command_argument(1, argument)
  iterations = 1500
  if (argument /= "") read (argument, *) iterations
  call run_fine_solver()
  call torch_operation_create(solver, forward, adjoint, context=coarse)
  call torch_tensor_from_array(goals, episode, torch_kCPU)
  episode = truth(:, :window)
  call check_adjoint()
  call torch_model_load(closure, "closure.pt2")
  call torch_optim_Adam(optimizer, closure, learning_rate=3e-3_wp)

  print "(a)", "# the loss at each iteration, then the last state of a free run"
  do iteration = 1, iterations
    first = mod(17*iteration, snapshots - window + 1)
    episode = truth(:, first:first + window)
    call graph%begin(replayed)
    if (.not. replayed) call train()
    call graph%end()
    print "(es24.15e3)", loss%item()
  end do

  call inference%begin()
  episode = truth(:, :window)
  u = take(goals, 2, 1)
  do step = 1, snapshots
    u = solver%apply(u, forcing(u))
  end do
  call torch_tensor_to_array(u, final)
  print "(es24.15e3)", final
  print "(2a)", "# path: ", graph%path()

contains

  subroutine run_fine_solver()
    real(wp), parameter :: pi = 4*atan(1.0_wp)
    real(wp) :: fine(cells*refinement)
    integer :: i, n
    fine = [(sin(2*pi*(i - 0.5_wp)/size(fine)) + 0.5_wp, i=1, size(fine))]
    do n = 0, snapshots
      truth(:, n) = sum(reshape(fine, [refinement, cells]), 1)/refinement
      do i = 1, substeps
        fine = advance(burgers_grid(size(fine), coarse%dt/substeps), fine, 0*fine)
      end do
    end do
  end subroutine run_fine_solver

  !> Stops the program unless the adjoint agrees with finite differences.
  subroutine check_adjoint()
    type(torch_tensor) :: inputs(2)
    inputs(1) = take(goals, 2, 1)
    inputs(2) = take(goals, 2, 2)
    call torch_operation_check(solver, inputs)
  end subroutine check_adjoint

  !> The divergence of a flux that the network gives for each face, so it conserves momentum.
  type(torch_tensor) function forcing(state)
    type(torch_tensor), intent(in) :: state
    type(torch_tensor) :: flux
    call torch_model_forward(closure, stack(cshift(state, -1), state, cshift(state, 1), &
                                            cshift(state, 2), dim=2), flux, requires_grad=.true.)
    forcing = take(cshift(flux, -1) - flux, 2, 1)*cells/10
  end function forcing

  subroutine train()
    type(torch_tensor) :: state, total
    integer :: n
    call optimizer%zero_grad()
    state = take(goals, 2, 1)
    total = 0*state
    do n = 1, window
      state = solver%apply(state, forcing(state))
      total = total + (state - take(goals, 2, n + 1))**2
    end do
    loss = mean(total)/window
    call torch_tensor_backward(loss)
    call optimizer%step()
  end subroutine train

end program solver_in_the_loop
