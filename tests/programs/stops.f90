!> Calls that must stop the program with a message, and the one that prints.
! allow(use-all)
program stops
  use ftorch
  use test_support, only: chosen_case, constant
  implicit none
  real, target :: three(3) = [1, 2, 3], four(4) = 0
  type(torch_tensor) :: a, b, c
  type(torch_tensor), allocatable :: copy
  type(torch_model) :: net
  type(torch_optim) :: optimizer

  call torch_tensor_from_array(a, three, torch_kCPU)
  call torch_tensor_from_array(b, four, torch_kCPU)
  select case (chosen_case())
  case ("operator")
    c = a + b
  case ("deleted")
    call torch_delete(a)
    c = -a
  case ("stale")
    allocate (copy, source=a)
    call torch_delete(a)
    c = copy*b
  case ("assignment")
    a = b
  case ("unconstructed_source")
    a = c
  case ("history_in_parameter")
    call torch_tensor_from_array(a, three, torch_kCPU, requires_grad=.true.)
    call torch_optim_SGD(optimizer, [a])
    a = a*constant(2)
  case ("function")
    print *, a%item()
  case ("no_stat")
    call torch_model_load(net, "absent.pt")
  case default
    print "(a)", "before"
    call a%print()
    call torch_model_load(net, "mlp.pt")
    call net%print_parameters()
    print "(a)", "after"
  end select
end program stops
