! Ways to map arrays that flang compiles for a GPU from version 21 on. The argument chooses one.
module fields
  implicit none (type, external)
  private
  public :: address_taken, assumed_shape, components, deferred, explicit_and_implicit
  public :: module_variables, pointer_section, sent_at_each_step
  integer, parameter :: dp = kind(1.0d0), n = 131072
  type :: mesh
    integer :: cells
    real(dp), allocatable :: flux(:), area(:)
  end type mesh
  real(dp), allocatable :: pressure(:)
  real(dp) :: weights(2 * n)

contains

  subroutine sent_at_each_step(is_tuned)
    logical, intent(in) :: is_tuned
    real(dp), allocatable :: heat(:), forcing(:)
    integer :: i, step
    allocate(heat(n), forcing(n), source=1.0_dp)
    !$omp target enter data map(to: heat)
    !$omp target enter data map(to: forcing) if(is_tuned)
    do step = 1, 50
      ! site: step
      !$omp target teams distribute parallel do map(to: forcing)
      do i = 1, n
        heat(i) = heat(i) + forcing(i)
      end do
    end do
    !$omp target exit data map(from: heat)
  end subroutine sent_at_each_step

  subroutine blend(left, right, count)
    real(dp), intent(inout) :: left(:)
    real(dp), intent(in) :: right(:)
    integer, intent(in) :: count
    integer :: i
    ! site: blend
    !$omp target teams distribute parallel do
    do i = 1, count
      left(i) = left(i) * right(i)
    end do
  end subroutine blend

  subroutine assumed_shape()
    real(dp), allocatable :: first(:), second(:)
    integer :: step
    allocate(first(n), second(n), source=1.0_dp)
    !$omp target enter data map(to: first, second)
    do step = 1, 200
      call blend(first, second, n)
    end do
  end subroutine assumed_shape

  subroutine explicit_and_implicit()
    real(dp), allocatable :: input(:), output(:), implied(:)
    integer :: i
    allocate(input(n), output(2 * n), implied(3 * n), source=1.0_dp)
    ! site: names
    !$omp target teams distribute parallel do map(to: input) map(from: output)
    do i = 1, n
      output(i) = input(i) - implied(i)
    end do
  end subroutine explicit_and_implicit

  subroutine deferred()
    integer :: i, step
    !$omp target data map(tofrom: weights)
    do step = 1, 10
      ! site: nowait
      !$omp target teams distribute parallel do nowait
      do i = 1, n
        weights(i) = weights(i) + 1
      end do
      !$omp taskwait
    end do
    !$omp end target data
  end subroutine deferred

  subroutine components()
    type(mesh) :: grid
    integer :: i
    grid%cells = n
    allocate(grid%flux(n), grid%area(2 * n), source=1.0_dp)
    !$omp target teams distribute parallel do map(tofrom: grid%flux) map(to: grid%area)
    do i = 1, n
      grid%flux(i) = grid%flux(i) * grid%area(i)
    end do
  end subroutine components

  subroutine module_variables()
    integer :: i
    allocate(pressure(n), source=1.0_dp)
    !$omp target teams distribute parallel do
    do i = 1, n
      pressure(i) = pressure(i) * weights(i)
    end do
  end subroutine module_variables

  subroutine pointer_section()
    real(dp), pointer :: plane(:, :)
    integer :: i
    allocate(plane(n, 4), source=1.0_dp)
    !$omp target enter data map(to: plane)
    !$omp target teams distribute parallel do
    do i = 1, n
      plane(i, 2) = plane(i, 1)
    end do
    !$omp target update from(plane(:, 2))
    !$omp target exit data map(delete: plane)
  end subroutine pointer_section

  ! No kernel reads the array, as when it is only handed to MPI.
  subroutine address_taken()
    use, intrinsic :: iso_c_binding, only: c_associated, c_loc
    real(dp), allocatable, target :: halo(:)
    allocate(halo(64 * n), source=1.0_dp)
    !$omp target enter data map(to: halo)
    !$omp target data use_device_addr(halo)
    print *, c_associated(c_loc(halo))
    !$omp end target data
    !$omp target exit data map(delete: halo)
  end subroutine address_taken

end module fields

program arrays
  use fields, only: address_taken, assumed_shape, components, deferred, explicit_and_implicit, &
    module_variables, pointer_section, sent_at_each_step
  implicit none (type, external)
  character(16) :: part

  call get_command_argument(1, part)
  select case (part)
  case ("naive", "tuned")
    call sent_at_each_step(part == "tuned")
  case ("assumed_shape")
    call assumed_shape()
  case ("names")
    call explicit_and_implicit()
  case ("nowait")
    call deferred()
  case ("components")
    call components()
  case ("module")
    call module_variables()
  case ("pointer")
    call pointer_section()
  case ("address_taken")
    call address_taken()
  case default
    error stop "there is no such part"
  end select
end program arrays
