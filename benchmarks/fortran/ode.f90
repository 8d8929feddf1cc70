!> The gradient through 50 Euler steps of Lorenz-63, for three parameters.
!> Arguments: threads, members, and "eager" or "graph".
program time_ode
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch, only: operator(*), operator(+), operator(-), torch_graph, torch_kCPU, &
                    torch_set_num_threads, torch_tensor, torch_tensor_backward, &
                    torch_tensor_from_array, torch_tensor_mean
  use timing, only: number, require_replay, stopwatch, word
  implicit none
  real(real64), allocatable, target :: members(:, :)
  real(real64), target :: numbers(4)
  type(torch_tensor) :: start(3), sigma, rho, beta, dt, loss
  type(torch_graph) :: graph
  type(stopwatch) :: watch
  logical :: records, replayed
  integer :: i

  call torch_set_num_threads(number(1))
  allocate (members(number(2), 3))
  call random_number(members)
  do i = 1, 3
    call torch_tensor_from_array(start(i), members(:, i), torch_kCPU)
  end do
  numbers = [10.0_real64, 28.0_real64, 2.5_real64, 0.01_real64]
  call torch_tensor_from_array(sigma, numbers(1:1), torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(rho, numbers(2:2), torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(beta, numbers(3:3), torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(dt, numbers(4:4), torch_kCPU)

  records = word(3) == "graph"
  replayed = .false.
  do while (watch%running())
    if (records) call graph%begin(replayed)
    if (.not. replayed) call differentiate()
    if (records) call graph%end()
  end do
  if (records) call require_replay(graph)

contains

  subroutine differentiate()
    type(torch_tensor) :: x, y, z, dx, dy, dz
    integer :: step
    call sigma%zero_grad()
    call rho%zero_grad()
    call beta%zero_grad()
    x = start(1)
    y = start(2)
    z = start(3)
    do step = 1, 50
      dx = sigma*(y - x)
      dy = x*(rho - z) - y
      dz = x*y - beta*z
      x = x + dt*dx
      y = y + dt*dy
      z = z + dt*dz
    end do
    call torch_tensor_mean(loss, x*x + y*y + z*z)
    call torch_tensor_backward(loss)
  end subroutine differentiate

end program time_ode
