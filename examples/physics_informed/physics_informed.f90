!> A physics-informed network for the steady Burgers equation, u u' = nu u'' on [-1, 1], whose
!> solution is -tanh(x/(2 nu)). The optional argument is the number of iterations.
! allow(use-all)
program physics_informed
  use, intrinsic :: iso_fortran_env, only: wp => real64
  use ftorch
  use ftorch_math, only: matmul, mean, random_normal, sqrt, tanh
  implicit none
  integer, parameter :: points = 64, widths(0:3) = [1, 20, 20, 1]
  real(wp), parameter :: nu = 0.25_wp
  real(wp), target :: grid(points, 1)
  real(wp) :: solution(points)
  type(torch_tensor) :: weights(3), biases(3), x, u, loss
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  character(len=20) :: argument
  integer :: iterations, iteration, i
  logical :: replayed

  call get_command_argument(1, argument)
  iterations = 3000
  if (argument /= "") read (argument, *) iterations
  grid(:, 1) = [(2*(i - 0.5_wp)/points - 1, i=1, points)]
  call torch_tensor_from_array(x, grid, torch_kCPU, requires_grad=.true.)
  call torch_manual_seed(0)
  do i = 1, 3
    weights(i) = random_normal(widths(i - 1:i), torch_kFloat64)/sqrt(real(widths(i - 1), wp))
    biases(i) = random_normal(widths(i), torch_kFloat64)/10
    call torch_tensor_set_requires_grad(weights(i), .true.)
    call torch_tensor_set_requires_grad(biases(i), .true.)
  end do
  call torch_optim_Adam(optimizer, [weights, biases], learning_rate=3e-3_wp)

  print "(a)", "# the loss at each iteration, then u at each point"
  do iteration = 1, iterations
    call graph%begin(replayed)
    if (.not. replayed) call train()
    call graph%end()
    print "(es24.15e3)", loss%item()
  end do
  call torch_tensor_to_array(u, solution)
  print "(es24.15e3)", solution
  print "(2a)", "# path: ", graph%path()

contains

  subroutine train()
    type(torch_tensor) :: hidden, ux, uxx
    call optimizer%zero_grad()
    hidden = tanh(matmul(x, weights(1)) + biases(1))
    hidden = tanh(matmul(hidden, weights(2)) + biases(2))
    ! This form meets both boundary conditions.
    u = -tanh(1/(2*nu))*x + (1 - x**2)*(matmul(hidden, weights(3)) + biases(3))
    call torch_tensor_grad(ux, u, x, create_graph=.true.)
    call torch_tensor_grad(uxx, ux, x, create_graph=.true.)
    loss = mean((u*ux - nu*uxx)**2)
    call torch_tensor_backward(loss)
    call optimizer%step()
  end subroutine train

end program physics_informed
