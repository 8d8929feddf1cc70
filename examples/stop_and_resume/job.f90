!> A job with a limit on its length. Each run goes on from the last one's checkpoint, and the result
!> is that of one unbroken run, bit for bit. The argument limits the steps of a run.
program job
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch, only: operator(*), operator(+), torch_checkpoint_load, torch_checkpoint_save, &
                    torch_kCPU, torch_loss_mse, torch_optim, torch_optim_AdamW, &
                    torch_optim_clip_grad_norm, torch_scheduler, torch_scheduler_OneCycleLR, &
                    torch_tensor, torch_tensor_backward, torch_tensor_from_array, torch_tree, &
                    torch_tree_get
  implicit none
  character(len=*), parameter :: checkpoint = "job.safetensors"
  integer, parameter :: total_steps = 2500
  real(real64), target :: linear = 0, quadratic = 0  ! a drag law to learn
  real(real64), target :: speed(8), drag(8)
  type(torch_tree) :: state, law
  type(torch_tensor) :: a, b, v, measured, loss
  type(torch_optim) :: optimizer
  type(torch_scheduler) :: schedule
  character(len=20) :: argument
  integer :: step, allowed, i
  logical :: is_resumed

  allowed = 1000
  call get_command_argument(1, argument)
  if (argument /= "") read (argument, *) allowed

  ! Every run builds the same objects. The simulation's own state is saved along with them.
  speed = [(0.1d0*i, i=1, size(speed))]
  call law%add("linear", linear)
  call law%add("quadratic", quadratic)
  call state%add("law", law)
  call state%add("speed", speed, requires_grad=.false.)
  call torch_tree_get(a, law, "linear")
  call torch_tree_get(b, law, "quadratic")
  call torch_tree_get(v, state, "speed")
  call torch_tensor_from_array(measured, drag, torch_kCPU)
  call torch_optim_AdamW(optimizer, law, weight_decay=0d0)
  call torch_scheduler_OneCycleLR(schedule, optimizer, max_lr=0.2d0, total_steps=total_steps)

  step = 0
  inquire (file=checkpoint, exist=is_resumed)
  if (is_resumed) then
    call torch_checkpoint_load(checkpoint, optim=optimizer, scheduler=schedule, step=step, &
                               tree=state)
  end if

  do i = 1, min(allowed, total_steps - step)
    speed = 3.9d0*speed*(1 - speed)  ! a chaotic "simulation"
    drag = 0.3d0*speed + 1.5d0*speed**2
    call optimizer%zero_grad()
    call torch_loss_mse(loss, a*v + b*v*v, measured)
    call torch_tensor_backward(loss)
    call torch_optim_clip_grad_norm(optimizer, 1d0)
    call optimizer%step()
    call schedule%step()
    step = step + 1
  end do

  call torch_checkpoint_save(checkpoint, optim=optimizer, scheduler=schedule, step=step, tree=state)
  print "(a, i5, a, 2es25.16)", merge("finished", "stopped ", step == total_steps)//" at step", &
    step, ":", linear, quadratic
end program job
