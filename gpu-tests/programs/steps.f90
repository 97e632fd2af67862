! An allocatable array stays on the default GPU, and another is sent to it at each step.
program steps
  implicit none (type, external)
  integer, parameter :: dp = kind(1.0d0), cells = 131072
  real(dp), allocatable :: field(:), source(:)
  integer :: i, step

  allocate(field(cells), source(cells))
  field = 0
  source = 1
  ! site: region
  !$omp target data map(tofrom: field)
  do step = 1, 10
    ! site: step
    !$omp target teams distribute parallel do map(to: source)
    do i = 1, cells
      field(i) = field(i) + source(i)
    end do
  end do
  !$omp end target data
  print *, sum(field)
end program steps
