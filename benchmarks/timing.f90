!> The timing loop and the command line. See measure.py for the method.
module timing
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use ftorch, only: torch_graph
  implicit none
  private
  public :: stopwatch, word, number, require_replay

  !> `do while (watch%running())` repeats its body, then prints the best lap's time for one pass.
  type :: stopwatch
    private
    integer(int64) :: passes = 1, done = -1, laps = 0, started = 0
    real(real64) :: best = huge(1.0_real64), total = 0
  contains
    procedure :: running
  end type stopwatch

contains

  logical function running(watch)
    class(stopwatch), intent(inout) :: watch
    integer(int64) :: now, ticks_per_second
    real(real64) :: seconds
    running = .true.
    watch%done = watch%done + 1
    if (watch%done == 0) call system_clock(watch%started)
    if (watch%done < watch%passes) return
    call system_clock(now, ticks_per_second)
    seconds = real(now - watch%started, real64)/ticks_per_second
    watch%best = min(watch%best, seconds/watch%passes)
    watch%total = watch%total + seconds
    watch%laps = watch%laps + 1
    if (seconds < 0.01_real64) watch%passes = 2*watch%passes
    watch%done = 0
    watch%started = now
    running = watch%laps < 8 .or. watch%total < 0.4_real64
    if (.not. running) print *, watch%best
  end function running

  character(len=256) function word(position)
    integer, intent(in) :: position
    call get_command_argument(position, word)
  end function word

  integer function number(position)
    integer, intent(in) :: position
    character(len=256) :: text
    text = word(position)
    read (text, *) number
  end function number

  subroutine require_replay(graph)
    type(torch_graph), intent(in) :: graph
    if (graph%path() /= "replay") error stop graph%path()
  end subroutine require_replay

end module timing
