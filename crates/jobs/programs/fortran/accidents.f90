! The argument chooses a mistake. The tests find its line by the comment.
program main
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  character(20) :: mistake
  integer :: rank, values(4, 4)
  integer, pointer :: nowhere

  call get_command_argument(1, mistake)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  values = rank
  call c_f_pointer(transfer(64_c_intptr_t, c_null_ptr), nowhere)
  select case (mistake)
  case ('deadlock')
    if (rank == 0) call old_receive()
    call MPI_Recv(values(1, :), 4, MPI_INTEGER, 0, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! new receive
  case ('crash')
    if (rank == 1) nowhere = 1 ! crash
  case ('buffer')
    if (rank == 0) call MPI_Send(values, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD)
    if (rank == 1) call MPI_Recv(nowhere, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! buffer
  case ('argument')
    if (rank == 1) call MPI_Send(values, 1, MPI_INTEGER, 9, 0, MPI_COMM_WORLD) ! argument
  case ('section')
    if (rank == 1) call MPI_Send(values(1, :), 5, MPI_INTEGER, 0, 0, MPI_COMM_WORLD) ! section
  end select
  call MPI_Finalize()
  if (mistake == 'late') nowhere = 1
end

subroutine old_receive()
  use mpi
  integer :: value, ierror
  call MPI_Recv(value, 1, MPI_INTEGER, 1, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! old receive
end
