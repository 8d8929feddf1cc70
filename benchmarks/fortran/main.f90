!> Usage: fortran_bench WORKLOAD THREADS ARGUMENTS... Prints seconds.
program fortran_bench
  use ftorch, only: torch_set_num_threads
  use network, only: time_network
  use optimizer_step, only: time_optimizer_step
  use timing, only: number, word
  implicit none
  call torch_set_num_threads(number(2))
  select case (word(1))
  case ("optimizer")
    call time_optimizer_step()
  case ("network")
    call time_network()
  case default
    error stop "unknown workload"
  end select
end program fortran_bench
