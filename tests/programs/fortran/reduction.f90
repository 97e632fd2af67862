! A sum over an array that stays on the GPU. Its result has to go there and back at each step.
program reduction
  implicit none (type, external)
  integer, parameter :: dp = kind(1.0d0), n = 131072
  real(dp), allocatable :: values(:)
  real(dp) :: total
  integer :: i, step

  allocate(values(n), source=1.0_dp)
  !$omp target data map(to: values)
  do step = 1, 200
    total = 0
    ! site: sum
    !$omp target teams distribute parallel do reduction(+: total)
    do i = 1, n
      total = total + values(i)
    end do
  end do
  !$omp end target data
end program reduction
