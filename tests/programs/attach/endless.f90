! Steps until the current folder has a file `stop`.
! After its first step it makes a file `ready` with its pid.
program endless
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none (type, external)
  interface
    function process_id() bind(c, name="getpid") result(pid)
      import :: c_int
      implicit none (type, external)
      integer(c_int) :: pid
    end function process_id
  end interface
  integer, parameter :: dp = kind(1.0d0), cells = 4096
  real(dp), allocatable :: field(:)
  logical :: is_stopped, is_ready
  integer :: i, ready

  allocate(field(cells))
  field = 1
  is_stopped = .false.
  is_ready = .false.
  !$omp target enter data map(to: field)
  do while (.not. is_stopped)
    ! site: wide
    !$omp target teams distribute parallel do num_teams(4)
    do i = 1, cells
      field(i) = field(i) * 1
    end do
    ! site: update
    !$omp target update from(field)
    if (.not. is_ready) then
      open(newunit=ready, file="ready", action="write")
      write(ready, "(i0)") process_id()
      close(ready)
      is_ready = .true.
    end if
    inquire(file="stop", exist=is_stopped)
  end do
  print "(i0)", nint(sum(field))
end program endless
