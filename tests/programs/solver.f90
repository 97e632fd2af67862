module grid
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private
  public :: relax, real64
contains
  subroutine relax(cells, n)
    integer, intent(in) :: n
    real(real64), intent(inout) :: cells(n)
    integer :: i
    ! site: relax
    !$omp target parallel do map(tofrom: cells)
    do i = 1, n
      cells(i) = 2*cells(i)
    end do
  end subroutine relax
end module grid

program solver
  use grid, only: relax, real64
  implicit none (type, external)
  real(real64), allocatable :: field(:)
  real(real64) :: edge(100)
  integer :: step
  allocate (field(1000))
  field = 1
  edge = 0
  ! site: region
  !$omp target data map(tofrom: field) map(to: edge)
  do step = 1, 5
    call relax(field, 1000)
  end do
  ! site: update
  !$omp target update from(edge)
  ! site: single
  !$omp target map(tofrom: edge)
  edge(1) = 3
  !$omp end target
  !$omp end target data
end program solver
