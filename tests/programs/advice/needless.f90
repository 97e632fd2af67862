! The copies in are overwritten before the kernel, but for that of `kept`.
program needless
  implicit none (type, external)
  integer, parameter :: n = 262144
  real, save :: fixed(n), kept(n), result(n)
  real, allocatable :: heap(:)
  integer :: i

  allocate (heap(n))
  kept = 1
  ! site: region
  !$omp target data map(to: fixed, & ! sent again below
  !$omp kept, heap) &
  !$omp& map(tofrom: result)
  ! site: update
  !$omp target update to(fixed)
  fixed = 2
  heap = 3
  result = 4
  !$omp target update to(fixed, heap, result)
  !$omp target
  do i = 1, n
    result(i) = result(i) + fixed(i) + kept(i) + heap(i)
  end do
  !$omp end target
  !$omp end target data
  print *, result(7)
end program needless
