! The twin of twin.c. Its kernel takes assumed-shape arguments.
module fields
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private
  public :: sweep, rhs, real64, mesh
  real(real64), allocatable :: rhs(:)
  type :: mesh
    real(real64) :: weights(5000)
  end type mesh
contains
  subroutine sweep(u, v, n)
    integer, intent(in) :: n
    real(real64), intent(in) :: u(:)
    real(real64), intent(inout) :: v(:)
    integer :: i
    ! site: sweep
    !$omp target parallel do map(to: rhs)
    do i = 2, n - 1
      v(i) = (u(i - 1) + u(i + 1) + rhs(i))/2
    end do
  end subroutine sweep
end module fields

program twin
  use fields, only: sweep, rhs, real64, mesh
  implicit none (type, external)
  integer, parameter :: n = 100000
  real(real64), allocatable :: a(:), b(:)
  type(mesh) :: grid
  integer :: step
  allocate (a(n), b(n), rhs(n))
  ! site: region
  !$omp target data map(tofrom: a) map(to: b, grid%weights)
  do step = 1, 100
    call sweep(a, b, n)
  end do
  ! site: update
  !$omp target update from(a)
  !$omp end target data
end program twin
