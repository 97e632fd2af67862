module relaxation
  implicit none (type, external)
  private
  public :: relax
contains
  subroutine relax(cells)
    real, intent(inout) :: cells(4096)
    integer :: i
    ! site: relax
    !$acc parallel loop present(cells)
    do i = 1, 4096
      cells(i) = 2*cells(i)
    end do
  end subroutine relax
end module relaxation

program solver
  use relaxation, only: relax
  implicit none (type, external)
  real :: field(4096)
  integer :: step
  field = 1
  ! site: region
  !$acc data copy(field)
  do step = 1, 5
    call relax(field)
  end do
  !$acc end data
end program solver
