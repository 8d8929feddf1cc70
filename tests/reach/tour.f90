!> Calls every function of the C ABI. tour.py mirrors it.
module tour_parts
  use, intrinsic :: iso_c_binding, only: c_associated, c_bool, c_f_pointer, c_loc, c_null_char, &
                                         c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: int8, int64, real64
  use mpi_f08, only: MPI_COMM_WORLD
  ! allow(use-all)
  use ftorch
  use ftorch_math, only: aten, size, sum
  use ftorch_mpi, only: torch_mpi_device_index, torch_mpi_local_rank, torch_optim_distribute
  use test_support, only: expect
  implicit none
  private
  public :: prepare, tensors, machine, models, training, collections, routines, bare_bindings

  real(real64), target :: data(2, 3) = reshape([1, 2, 3, 4, 5, 7], [2, 3])
  real(real64), target :: weights(2) = [0.5_real64, -2.0_real64]
  type(torch_tensor) :: x, w
  type(torch_model) :: net

contains

  subroutine prepare()
    call torch_set_num_threads(1)
    call torch_manual_seed(1)
    call torch_tensor_from_array(x, data, torch_kCPU, permute_dims=[2, 1])
    call torch_tensor_from_array(w, weights, torch_kCPU, requires_grad=.true.)
    call torch_model_perceptron(net, [2, 3, 2], "tanh", dtype=torch_kFloat64)
  end subroutine prepare

  subroutine show(tensor)
    type(torch_tensor), intent(in) :: tensor
    print *, torch_tensor_item(sum(tensor))
  end subroutine show

  subroutine tensors()
    type(torch_tensor) :: t
    real(real64) :: copy(2)
    character(len=100) :: message
    integer :: stat
    call torch_tensor_zeros(t, 1, [2_int64], torch_kFloat64, torch_kCPU)
    t = 3
    call show(t)
    print *, size(t%get_shape()), size(x)
    call torch_tensor_to(w, t)
    call show(t)
    call show(aten("cumsum", w, 0))
    call torch_tensor_to_array(t, copy)
    print *, sum(copy)
    call torch_tensor_from_blob(t, c_loc(data), 1, [6_int64], [1], torch_kFloat64, torch_kCPU)
    call show(t)
    call torch_tensor_from_device_memory(t, c_loc(data), [6_int64], torch_kFloat64, torch_kCPU)
    call show(t)
    call torch_delete(t)
    call torch_tensor_backward(sum(w*w))
    call torch_tensor_backward(w*w, w)
    call torch_tensor_get_gradient(t, w)
    call show(t)
    call torch_tensor_grad(t, sum(w*w), w)
    call show(t)
    call torch_tensor_set_gradient(w, t)
    call torch_tensor_set_gradient(w, copy)
    call w%zero_grad()
    call torch_tensor_set_requires_grad(w, .true.)
    call torch_tensor_to_array(x, copy, stat, message)
    call expect(stat == torch_kBadArgument, "a failure")
  end subroutine tensors

  subroutine machine()
    integer :: device_type, device_index
    call torch_set_stream(0_int64, torch_kCPU)
    call torch_synchronize(torch_kCPU)
    call torch_best_device(device_type, device_index)
    call expect(torch_live_handles() > 0, "handles")
    print *, torch_get_num_threads(), torch_device_count(torch_kCPU)
    print *, torch_mpi_local_rank(MPI_COMM_WORLD)
    print *, torch_mpi_device_index(MPI_COMM_WORLD, torch_kCPU)
  end subroutine machine

  subroutine models()
    type(torch_model) :: loaded
    type(torch_tensor) :: y(1), t, parameters(4)
    type(torch_optim) :: optimizer
    type(torch_history) :: history
    real(real64) :: x_bar(2, 3)
    call torch_set_plans_enabled(.true.)
    call torch_model_sequential(loaded)
    call torch_model_add_linear(loaded, 2, 2)
    call torch_model_to(loaded, torch_kFloat64)
    call torch_model_save(loaded, "built.model")
    call torch_model_load(loaded, "built.model")
    call loaded%train()
    call torch_model_forward(loaded, x, t)
    call show(t)
    call torch_model_call_method(loaded, "forward", [x], y)
    call show(y(1))
    call torch_model_forward(net, x, t)
    call show(t)
    print *, merge(1, 0, loaded%is_training())
    call torch_model_get_tensor(t, net, net%parameter_name(2))
    call show(t)
    print *, net%parameter_count(), len(net%buffer_names())
    call expect(min(len(net%summary()), len(net%path())) > 0, "descriptions")
    call torch_model_forward_array(net, data, x_bar, reverse_dims=.true.)
    call torch_model_adjoint_array(net, data, data, x_bar, reverse_dims=.true.)
    print *, sum(x_bar)
    call torch_delete(t)
    call torch_loss_mse(t, y(1), x)
    call show(t)
    call torch_loss_huber(t, y(1), x, delta=2)
    call show(t)
    call torch_model_parameters(net, parameters)
    call torch_loss_l2_penalty(t, parameters)
    call show(t)
    call torch_optim_SGD(optimizer, net)
    call torch_model_fit(net, optimizer, data, data, epochs=2, progress="none", history=history)
    call torch_model_predict(net, data, x_bar)
    print *, history%loss(2), x_bar(1, 1)
  end subroutine models

  real(real64) function harmonic(step)
    integer, intent(in) :: step
    harmonic = 1.0_real64/(1 + step)
  end function harmonic

  subroutine training()
    type(torch_optim) :: optimizer
    type(torch_scheduler) :: stages(2), schedule
    type(torch_ema) :: average
    type(torch_tree) :: written, found
    type(torch_graph) :: graph
    type(torch_tensor) :: t
    integer(int8), allocatable :: bytes(:)
    real(real64) :: number
    logical :: replayed
    call torch_optim_Adam(optimizer, [w])
    call torch_optim_add_param_group(optimizer, net)
    call torch_optim_set_option(optimizer, "eps", 1e-3_real64)
    call torch_optim_set_bounds(optimizer, w, lower=-1.0_real64)
    call torch_optim_distribute(optimizer, MPI_COMM_WORLD)
    call torch_optim_set_sample_count(optimizer, 3)
    call optimizer%zero_grad()
    call torch_tensor_backward(sum(w*w))
    call optimizer%reduce_gradients()
    call torch_optim_scale_gradients(optimizer, 0.5_real64)
    call torch_optim_clip_grad_value(optimizer, 0.75_real64)
    call torch_optim_clip_grad_norm(optimizer, 0.5_real64)
    call optimizer%step()
    call optimizer%average_buffers(net)
    call torch_optim_set_state(optimizer, w, "exp_avg", w)
    call expect(index(torch_optim_state_names(optimizer, w), "exp_avg") > 0, "state names")
    call torch_optim_get_state(t, optimizer, w, "exp_avg")
    call show(t)
    number = 2
    call optimizer%reduce_value(number)
    print *, optimizer%get_option("eps"), optimizer%group_count(), optimizer%skipped_steps(), number

    call torch_scheduler_StepLR(stages(1), optimizer, 1)
    call torch_scheduler_LambdaLR(stages(2), optimizer, harmonic)
    call torch_scheduler_SequentialLR(schedule, optimizer, stages, [2])
    call torch_ema_create(average, [w])
    call torch_scheduler_step(schedule)
    call torch_ema_update(average)
    call torch_ema_swap(average)
    call torch_ema_swap(average)
    print *, torch_scheduler_last_epoch(schedule), optimizer%get_learning_rate()
    call torch_ema_get(t, average, w)
    call show(t)
    call torch_checkpoint_save("tour.safetensors", optim=optimizer)
    call torch_checkpoint_load("tour.safetensors", optim=optimizer)
    call torch_checkpoint_save(bytes, net)
    call torch_checkpoint_load(bytes, net)
    call written%add("w", w)
    call torch_checkpoint_write("tour.safetensors", written)
    call torch_checkpoint_read("tour.safetensors", found)
    call torch_tree_get(t, found, "w")
    call show(t)

    call torch_delete(t)
    call torch_graph_begin(graph, replayed)
    t = sum(w*w)
    call torch_graph_end(graph)
    call show(t)
    call expect(len(torch_graph_path(graph)) > 0, "a path")
    call torch_delete(graph)
    call torch_graph_begin(graph, replayed)
    call torch_graph_cancel(graph)
    call torch_optim_LBFGS(optimizer, [w])
    call optimizer%step(loss=1.0_real64)
    call optimizer%restart()
    print *, optimizer%evaluations()
  end subroutine training

  subroutine square_of_tree(tree, loss)
    type(torch_tree), intent(in) :: tree
    type(torch_tensor), intent(inout) :: loss
    type(torch_tensor) :: t
    call torch_tree_get(t, tree, tree%name(2))
    loss = sum(t*t)
  end subroutine square_of_tree

  subroutine collections()
    type(torch_tree) :: tree, branch, gradients
    type(torch_sample_buffer) :: buffer
    type(torch_tensor) :: t
    real(real64) :: number, drawn(2, 2)
    call branch%add("data", data)
    call tree%add("a", branch)
    call tree%add("w", w)
    call torch_tree_pack(tree, t)
    call torch_tree_unpack(tree, t)
    print *, tree%count(), tree%size()
    call torch_tree_get(t, tree, "w")
    call show(t)
    call torch_tree_get(branch, tree, "a")
    call torch_tree_value_and_grad(tree, square_of_tree, number, gradients)
    print *, branch%count(), number
    call torch_sample_buffer_create(buffer, 4)
    call torch_sample_buffer_push(buffer, data)
    call torch_sample_buffer_draw(buffer, drawn)
    print *, torch_sample_buffer_size(buffer), torch_sample_buffer_seen(buffer)
    print *, sum(torch_sample_buffer_input_mean(buffer))
  end subroutine collections

  subroutine double(io)
    type(torch_call), intent(inout) :: io
    io%outputs(1)%values = 2*io%inputs(1)%values
  end subroutine double

  subroutine double_adjoint(io)
    type(torch_call), intent(inout) :: io
    io%inputs(1)%gradient = 2*io%outputs(1)%gradient
  end subroutine double_adjoint

  subroutine square(io)
    type(torch_call), intent(inout) :: io
    io%result = sum(w*w)
  end subroutine square

  subroutine advance(io)
    type(torch_call), intent(inout) :: io
    io%state(1) = io%state(1)*io%state(1)
  end subroutine advance

  subroutine routines()
    type(torch_operation) :: operation
    type(torch_tensor) :: state(1)
    call torch_operation_create(operation, double, double_adjoint)
    call torch_operation_check(operation, [w])
    call torch_check_gradient(square, [w])
    call torch_operation_forward(operation, w, state(1))
    call torch_rollout(state, advance, 2)
    call show(state(1))
  end subroutine routines

  subroutine bare_bindings()
    ! allow(use-all)
    use ftorch_abi
    use ftorch_convert, only: to_array, to_device, to_dims
    use ftorch_operands, only: tensor_operand
    integer, parameter :: absent = FTORCH_ABSENT
    type(ftorch_option) :: no_options(0)
    type(torch_tree) :: tree
    type(c_ptr) :: made(7), text, results
    integer :: count
    logical(c_bool) :: was_enabled
    made = c_null_ptr
    call ok(ftorch_model_call(net%p, [x%p], 1, absent, results, count))
    call release_only_result()
    call ok(ftorch_model_call_method(net%p, "forward"//c_null_char, [x%p], 1, absent, results, &
                                     count))
    call release_only_result()
    call ok(ftorch_model_predict_new(net%p, [tensor_operand(x)], 1, .false._c_bool, results, count))
    call release_only_result()
    call ok(ftorch_model_layers(net%p, text))
    call ok(ftorch_model_parameters_to_text(net%p, text))
    call ok(ftorch_tensor_to_text(w%p, text))
    call ok(ftorch_set_grad_enabled(.true._c_bool, was_enabled))
    call ok(ftorch_tensor_unary(made(1), FTORCH_UNARY_NEG, x%p))
    call ok(ftorch_tensor_binary(made(2), FTORCH_BINARY_MUL, x%p, x%p))
    call ok(ftorch_loss_compute(made(3), FTORCH_LOSS_MSE, x%p, x%p))
    call ok(ftorch_tensor_from_device_memory(made(4), to_array(data), to_dims(), &
                                             to_device(torch_kCPU), absent))
    call ok(ftorch_optim_create(made(5), FTORCH_OPTIM_SGD, [w%p], 1, no_options, 0))
    call ok(ftorch_optim_create_for_model(made(6), FTORCH_OPTIM_SGD, net%p, no_options, 0))
    call torch_model_tree(net, tree)
    call ok(ftorch_optim_average_tree(made(5), tree%p))

    ! Fortran cannot make an at::Tensor.
    call expect(ftorch_tensor_from_aten(made(7), c_null_ptr) == FTORCH_BAD_ARGUMENT, "a refusal")
    call expect(ftorch_tensor_to_aten(w%p, c_null_ptr) == FTORCH_BAD_ARGUMENT, "a refusal")
    call expect(c_associated(ftorch_error_message()), "a message")

    ! It depends on the compiler whether the modules need these.
    call ftorch_fortran_displace(made(1), c_loc(data), x%p)
    results = ftorch_fortran_reclaim(c_loc(data), x%p)
    call expect(c_associated(results, made(1)), "its handle back")
    call ftorch_fortran_release_displaced()
    call ftorch_fortran_abandon(made(1))
    do count = 1, size(made)
      call ftorch_release(made(count))
    end do

  contains

    subroutine ok(status)
      integer, intent(in) :: status
      call expect(status == FTORCH_OK, "success")
    end subroutine ok

    subroutine release_only_result()
      type(c_ptr), pointer :: handle
      call expect(count == 1, "one result")
      call c_f_pointer(results, handle)
      call ftorch_release(handle)
    end subroutine release_only_result

  end subroutine bare_bindings

end module tour_parts

program tour
  use mpi_f08, only: MPI_Finalize, MPI_Init
  use tour_parts, only: bare_bindings, collections, machine, models, prepare, routines, tensors, &
                        training
  implicit none
  if (command_argument_count() > 0) stop
  call MPI_Init()
  call prepare()
  call tensors()
  call machine()
  call models()
  call training()
  call collections()
  call routines()
  call bare_bindings()
  call MPI_Finalize()
end program tour
