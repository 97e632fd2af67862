! steps GPU: an allocatable array stays on one GPU, and another is sent to it at each step.
program steps
  implicit none (type, external)
  integer, parameter :: dp = kind(1.0d0), cells = 131072
  real(dp), allocatable :: field(:), source(:)
  character(16) :: argument
  integer :: gpu, i, step

  call get_command_argument(1, argument)
  read (argument, *) gpu
  allocate(field(cells), source(cells))
  field = 0
  source = 1
  ! site: region
  !$omp target data device(gpu) map(tofrom: field)
  do step = 1, 10
    ! site: step
    !$omp target teams distribute parallel do device(gpu) map(to: source)
    do i = 1, cells
      field(i) = field(i) + source(i)
    end do
  end do
  !$omp end target data
  print *, sum(field)
end program steps
