! Kernels with a fault that only their machine code shows.
! With -DMENDED, each has followed its advice.
#ifdef MENDED
#define TENTH 0.1
#define NEAR_LENGTH 16
#else
#define TENTH 0.1d0
#define NEAR_LENGTH count
#endif

module kernels
  implicit none (type, external)
  private
  public :: add_up, smooth, gather, shift
  integer, parameter, public :: n = 65536
contains
  subroutine add_up(total, cells)
    real, intent(inout) :: total
    real, intent(in) :: cells(n)
    integer :: cell
#ifdef MENDED
    !$omp target teams distribute parallel do reduction(+: total) map(to: cells)
#else
    !$omp target teams distribute parallel do map(tofrom: total) map(to: cells)
#endif
    do cell = 1, n
#ifndef MENDED
      ! site: atomic
      !$omp atomic update
#endif
      total = total + cells(cell)
    end do
  end subroutine add_up

  subroutine smooth(cells)
    real, intent(inout) :: cells(n)
    integer :: cell
    !$omp target teams distribute parallel do map(tofrom: cells)
    do cell = 1, n
      ! site: double
      cells(cell) = cells(cell) * TENTH + 1
    end do
  end subroutine smooth

  real function nearest_of(cells, cell, count)
    !$omp declare target
    real, intent(in) :: cells(n)
    integer, intent(in) :: cell, count
    integer :: index
    real :: near(NEAR_LENGTH)
    do index = 1, count
      near(index) = cells(mod(cell + index, n) + 1)
    end do
    nearest_of = near(mod(cell, count) + 1)
  end function nearest_of

  subroutine gather(cells, count)
    real, intent(inout) :: cells(n)
    integer, intent(in) :: count
    integer :: cell
    !$omp target teams distribute parallel do map(tofrom: cells)
    do cell = 1, n
      ! site: call
      cells(cell) = nearest_of(cells, cell, count)
    end do
  end subroutine gather

  subroutine shift(rows, count)
    real, intent(inout) :: rows(16, n)
    integer, intent(in) :: count
    integer :: cell, index
    !$omp target teams distribute parallel do map(tofrom: rows)
    do cell = 1, n
#ifdef MENDED
      do index = count, 1, -1
        rows(index + 1, cell) = rows(index, cell) * 2
      end do
#else
      ! site: heap
      rows(2:count + 1, cell) = rows(1:count, cell) * 2
#endif
    end do
  end subroutine shift
end module kernels

program main
  use kernels, only: n, smooth
  implicit none (type, external)
  real :: cells(n) = 0
  call smooth(cells)
end program main
