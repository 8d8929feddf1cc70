!> Trains a closure for the subgrid stress while a domain-decomposed solver runs. Any number of
!> ranks gives the same closure: mpiexec -n 3 mpi_burgers
program train_closure
  use, intrinsic :: iso_fortran_env, only: wp => real64
  use mpi_f08, only: MPI_Comm_rank, MPI_COMM_WORLD, MPI_Finalize, MPI_Init
  use ftorch, only: operator(+), torch_graph, torch_kCPU, torch_loss_mse, torch_optim, &
                    torch_optim_Adam, torch_tensor, torch_tensor_backward, torch_tensor_from_array
  use ftorch_math, only: matmul, tanh
  use ftorch_mpi, only: torch_optim_distribute
  use decomposed_burgers, only: advance, coarsen, decompose, subdomain
  implicit none
  integer, parameter :: width = 16, steps = 600, report_every = 100
  real(wp), target :: w1(2, width), b1(width), w2(width, 1)
  real(wp), allocatable, target :: jumps(:, :), stress(:, :)
  type(torch_tensor) :: weights(3), x, y, prediction, loss
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  type(subdomain) :: part
  real(wp) :: misfit, signal
  logical :: replayed
  integer :: rank, step, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  part = decompose(MPI_COMM_WORLD)
  allocate (jumps(part%cells, 2), stress(part%cells, 1))
  call torch_tensor_from_array(x, jumps, torch_kCPU)
  call torch_tensor_from_array(y, stress, torch_kCPU)

  w1 = reshape([(sin(real(i, wp)**2), i=1, size(w1))], shape(w1))
  b1 = [(cos(real(i, wp)**2), i=1, width)]
  w2 = 0
  call torch_tensor_from_array(weights(1), w1, torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(weights(2), b1, torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(weights(3), w2, torch_kCPU, requires_grad=.true.)
  call torch_optim_Adam(optimizer, weights, learning_rate=1d-2)

  ! These two lines make the training parallel.
  call torch_optim_distribute(optimizer, MPI_COMM_WORLD)
  call optimizer%set_sample_count(part%cells)

  misfit = 0
  signal = 0
  do step = 1, steps
    call advance(part)
    call coarsen(part, jumps, stress)

    call graph%begin(replayed)
    if (.not. replayed) then
      call optimizer%zero_grad()
      prediction = matmul(tanh(matmul(x, weights(1)) + weights(2)), weights(3))
      call torch_loss_mse(loss, prediction, y)
      call torch_tensor_backward(loss)
      call optimizer%step()
    end if
    call graph%end()

    misfit = misfit + loss%item()
    signal = signal + sum(stress**2)/part%cells
    if (mod(step, report_every) /= 0) cycle
    call optimizer%reduce_value(misfit)
    call optimizer%reduce_value(signal)
    if (rank == 0) print "(a, i4, a, f13.10)", "step", step, ": relative error", sqrt(misfit/signal)
    misfit = 0
    signal = 0
  end do
  call MPI_Finalize()
end program train_closure
