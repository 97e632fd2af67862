program waits
  use mpi_f08, only: mpi_init, mpi_barrier, mpi_comm_world, mpi_finalize
  implicit none (type, external)
  interface
    subroutine launch(times) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int
      implicit none (type, external)
      integer(c_int), value, intent(in) :: times
    end subroutine launch
  end interface
  call mpi_init()
  call launch(1)
  ! site: barrier
  call mpi_barrier(mpi_comm_world)
  call older()
  call mpi_finalize()
contains
  subroutine older()
    use mpi, only: mpi_comm_self, mpi_integer, mpi_status_size
    ! allow(external-procedure)
    external :: mpi_sendrecv
    integer :: sent(1), got(1), st(mpi_status_size), rc
    sent = 42
    ! site: exchange
    call mpi_sendrecv(sent, 1, mpi_integer, 0, 0, got, 1, mpi_integer, 0, 0, mpi_comm_self, st, rc)
    print "(i0)", got(1) + rc
  end subroutine older
end program waits
