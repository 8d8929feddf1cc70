!> Steps by the mean of the ranks' numbers, with the older of MPI's modules.
program average
  use mpi, only: MPI_Comm_rank, MPI_COMM_WORLD, MPI_Finalize, MPI_Init
  use ftorch, only: torch_kCPU, torch_optim, torch_optim_SGD, torch_tensor, &
                    torch_tensor_from_array, torch_tensor_set_gradient
  use ftorch_mpi, only: torch_optim_distribute
  implicit none
  real, target :: theta(1) = 0
  type(torch_tensor) :: p
  type(torch_optim) :: optimizer
  integer :: rank, code

  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  call torch_tensor_from_array(p, theta, torch_kCPU, requires_grad=.true.)
  call torch_optim_SGD(optimizer, [p], learning_rate=1d0, maximize=.true.)
  call torch_optim_distribute(optimizer, MPI_COMM_WORLD)
  call torch_tensor_set_gradient(p, [real(rank)])
  call optimizer%step()
  if (rank == 0) print *, theta
  call MPI_Finalize(code)
end program average
