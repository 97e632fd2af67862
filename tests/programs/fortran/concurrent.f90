! A loop with no directive, for -fdo-concurrent-to-openmp=device.
program concurrent
  implicit none (type, external)
  integer, parameter :: dp = kind(1.0d0), n = 131072
  real(dp), allocatable :: doubled(:)
  integer :: i

  allocate(doubled(n), source=1.0_dp)
  ! site: loop
  do concurrent (i = 1:n)
    doubled(i) = 2 * doubled(i)
  end do
end program concurrent
