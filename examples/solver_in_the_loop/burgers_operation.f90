!> Presents the solver's step to autograd. The inputs are the state and the forcing.
module burgers_operation
  use burgers, only: advance, advance_adjoint, burgers_grid, is_stable
  use ftorch, only: torch_call
  implicit none
  private
  public :: forward, adjoint

contains

  subroutine forward(io)
    type(torch_call), intent(inout) :: io
    select type (grid => io%context)
    type is (burgers_grid)
      if (.not. is_stable(grid, io%inputs(1)%values)) io%error = "the CFL number is above 1"
      io%outputs(1)%values = advance(grid, io%inputs(1)%values, io%inputs(2)%values)
    end select
  end subroutine forward

  subroutine adjoint(io)
    type(torch_call), intent(inout) :: io
    select type (grid => io%context)
    type is (burgers_grid)
      call advance_adjoint(grid, io%inputs(1)%values, io%outputs(1)%gradient, &
                           io%inputs(1)%gradient, io%inputs(2)%gradient)
    end select
  end subroutine adjoint

end module burgers_operation
