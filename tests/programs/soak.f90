!> Prints how much the live handles, resident memory and allocated heap (kB) grow over a long loop.
! allow(use-all)
program soak
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch
  use test_support, only: chosen_case
  implicit none
  type, bind(c) :: heap_counts
    integer(c_int) :: before(7), allocated_bytes, after(2)
  end type heap_counts
  interface
    type(heap_counts) function mallinfo() bind(c)
      import :: heap_counts
      implicit none
    end function mallinfo
  end interface
  type(heap_counts) :: first_heap, last_heap
  type :: state
    type(torch_tensor) :: field
  end type state
  real(real64), target :: a_array(400, 3), b_array(400, 3), y_array(400, 3), goal_array(400, 2)
  type(torch_tensor) :: a, b, y, goal, prediction, loss, history(3)
  type(torch_model) :: net
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  type(torch_sample_buffer) :: buffer
  type(torch_scheduler) :: schedule
  type(state) :: now
  logical :: replayed
  character(len=40) :: loop
  integer :: i, iterations, handles, resident

  call torch_set_num_threads(1)
  call random_number(a_array)
  call random_number(b_array)
  call random_number(goal_array)
  call torch_tensor_from_array(a, a_array, torch_kCPU)
  call torch_tensor_from_array(b, b_array, torch_kCPU)
  call torch_tensor_from_array(y, y_array, torch_kCPU)
  call torch_tensor_from_array(goal, goal_array, torch_kCPU)
  call torch_model_load(net, "mlp.pt", is_training=.true.)
  call torch_optim_Adam(optimizer, net)
  loop = chosen_case()
  iterations = merge(1000000, 100000, loop == "expression" .or. loop == "online")
  if (loop == "copies" .or. loop == "constructor") iterations = 20000
  call torch_sample_buffer_create(buffer, 5000)
  call torch_scheduler_CosineAnnealingWarmRestarts(schedule, optimizer, 1000)
  if (loop == "online") call buffer%push(transpose(a_array), transpose(goal_array))
  first_heap = mallinfo()
  handles = 0
  resident = resident_kilobytes()

  do i = -1000, iterations
    if (i == 0) then
      handles = torch_live_handles()
      resident = resident_kilobytes()
      first_heap = mallinfo()
    end if
    select case (loop)
    case ("expression")
      y = a*b + f(a)
    case ("training")
      call train()
    case ("graph")
      call graph%begin(replayed)
      if (.not. replayed) call train()
      call graph%end()
    case ("online")
      call step_online()
    case ("constructor")
      call torch_model_forward(net, [a*b], [goal])
    case ("copies")
      history(2:3) = history(1:2)
      history(1) = f(a)
      now%field = a + b
      call take_snapshot()
    case default
      error stop "unknown case"
    end select
  end do
  last_heap = mallinfo()
  print *, torch_live_handles() - handles, resident_kilobytes() - resident, &
    (last_heap%allocated_bytes - first_heap%allocated_bytes)/1024

contains

  subroutine train()
    call optimizer%zero_grad()
    call torch_model_forward(net, a, prediction, requires_grad=.true.)
    call torch_loss_mse(loss, prediction, goal)
    call torch_tensor_backward(loss)
    call optimizer%step()
  end subroutine train

  subroutine step_online()
    real(real64) :: columns(3, 8)
    call random_number(columns)
    call buffer%push(columns, sin(columns(:2, :)))
    call buffer%draw(a, goal, normalize=.true.)
    call graph%begin(replayed)
    if (.not. replayed) call train()
    call graph%end()
    call schedule%step()
    if (mod(i, 1000) /= 0) return
    call torch_checkpoint_save("soak.safetensors", net, optimizer, schedule, buffer=buffer)
    call torch_checkpoint_load("soak.safetensors", net, optimizer, schedule, buffer=buffer)
  end subroutine step_online

  type(torch_tensor) function f(x)
    type(torch_tensor), intent(in) :: x
    f = x**2 - x
  end function f

  subroutine take_snapshot()
    type(state) :: old
    old = now
  end subroutine take_snapshot

  integer function resident_kilobytes()
    integer :: unit, total_pages, resident_pages
    open (newunit=unit, file="/proc/self/statm", action="read")
    read (unit, *) total_pages, resident_pages
    close (unit)
    resident_kilobytes = 4*resident_pages
  end function resident_kilobytes

end program soak
