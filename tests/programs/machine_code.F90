! Kernels with a fault that only their machine code shows. With -DMENDED, each has followed its advice.
#ifdef MENDED
#define TENTH 0.1
#define NEAR_LENGTH 16
#else
#define TENTH 0.1d0
#define NEAR_LENGTH count
#endif

module kernels
  implicit none
  integer, parameter :: n = 65536
contains
  subroutine add_up(total, cells)
    real :: total, cells(n)
    integer :: cell
#ifdef MENDED
    !$omp target teams distribute parallel do reduction(+: total) map(to: cells)
    do cell = 1, n
#else
    !$omp target teams distribute parallel do map(tofrom: total) map(to: cells)
    do cell = 1, n
      ! site: atomic
      !$omp atomic update
#endif
      total = total + cells(cell)
    end do
  end subroutine

  subroutine smooth(cells)
    real :: cells(n)
    integer :: cell
    !$omp target teams distribute parallel do map(tofrom: cells)
    do cell = 1, n
      ! site: double
      cells(cell) = cells(cell) * TENTH + 1
    end do
  end subroutine

  real function nearest_of(cells, cell, count)
    !$omp declare target
    real :: cells(n)
    integer :: cell, count, index
    real :: near(NEAR_LENGTH)
    do index = 1, count
      near(index) = cells(mod(cell + index, n) + 1)
    end do
    nearest_of = near(mod(cell, count) + 1)
  end function

  subroutine gather(cells, count)
    real :: cells(n)
    integer :: cell, count
    !$omp target teams distribute parallel do map(tofrom: cells)
    do cell = 1, n
      ! site: call
      cells(cell) = nearest_of(cells, cell, count)
    end do
  end subroutine

  subroutine shift(rows, count)
    real :: rows(16, n)
    integer :: cell, count, index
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
  end subroutine
end module

program main
  use kernels
  real :: cells(n) = 0
  call smooth(cells)
end program
