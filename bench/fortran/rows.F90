! Rows through `use mpi`, or with -DF08 through `use mpi_f08`. Each marks and checks the ends of its messages.
#ifdef F08
#define MODULE_OF_MPI mpi_f08
#define REQUEST type(MPI_Request)
#else
#define MODULE_OF_MPI mpi
#define REQUEST integer
#endif

module rows
  use, intrinsic :: iso_c_binding
  use MODULE_OF_MPI
  implicit none
  private

  integer, parameter :: most = 2**17, window = 16
  double precision, asynchronous :: outgoing(2*most), incoming(window*most)
  integer(c_int), bind(c, name="rank") :: me
  integer :: ierror

contains

  subroutine mark(n, value)
    integer, intent(in) :: n, value
    outgoing(1) = value
    outgoing(n) = value
  end subroutine

  subroutine check(first, last, value)
    double precision, intent(in) :: first, last
    integer, intent(in) :: value
    if (first /= value .or. last /= value) error stop "wrong data"
  end subroutine

  subroutine comm_rank(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: found, i
    do i = 1, window
      call MPI_Comm_rank(MPI_COMM_WORLD, found, ierror)
      if (found /= me) error stop "wrong rank"
    end do
  end subroutine

  subroutine pingpong(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n, sender
    n = bytes/8
    do sender = 0, 1
      if (sender == me) then
        call mark(n, turn + me)
        call MPI_Send(outgoing, n, MPI_DOUBLE_PRECISION, 1 - me, 0, MPI_COMM_WORLD, ierror)
      else
        call MPI_Recv(incoming, n, MPI_DOUBLE_PRECISION, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
        call check(incoming(1), incoming(n), turn + sender)
      end if
    end do
  end subroutine

  subroutine stream(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n, i
    REQUEST :: requests(window)
    n = bytes/8
    call mark(n, turn)
    do i = 1, window
      if (me == 0) then
        call MPI_Isend(outgoing, n, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, requests(i), ierror)
      else
        call MPI_Irecv(incoming((i - 1)*n + 1:i*n), n, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, requests(i), ierror)
      end if
    end do
    call MPI_Waitall(window, requests, MPI_STATUSES_IGNORE, ierror)
    if (me == 1) call check(incoming(1), incoming(window*n), turn)
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
  end subroutine

  subroutine iring(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n
    REQUEST :: requests(2)
    n = bytes/8
    call mark(n, turn + me)
    call MPI_Irecv(incoming, n, MPI_DOUBLE_PRECISION, 1 - me, 0, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Isend(outgoing, n, MPI_DOUBLE_PRECISION, 1 - me, 0, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    call check(incoming(1), incoming(n), turn + 1 - me)
  end subroutine

  ! Every other element, as an array section.
  subroutine section(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n, last
    n = bytes/8
    last = 2*n - 1
    call mark(last, turn + me)
    call MPI_Sendrecv(outgoing(1:last:2), n, MPI_DOUBLE_PRECISION, 1 - me, 0, incoming(1:last:2), n, &
                      MPI_DOUBLE_PRECISION, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    call check(incoming(1), incoming(last), turn + 1 - me)
  end subroutine

  subroutine barrier(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
  end subroutine

  subroutine bcast(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n, root
    n = bytes/8
    do root = 0, 1
      if (root == me) call mark(n, turn + root)
      call MPI_Bcast(outgoing, n, MPI_DOUBLE_PRECISION, root, MPI_COMM_WORLD, ierror)
      call check(outgoing(1), outgoing(n), turn + root)
    end do
  end subroutine

  subroutine allreduce(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n
    n = bytes/8
    call mark(n, turn + me)
    call MPI_Allreduce(outgoing, incoming, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierror)
    call check(incoming(1), incoming(n), 2*turn + 1)
  end subroutine

  subroutine iallreduce(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n
    REQUEST :: request
    n = bytes/8
    call mark(n, turn + me)
    call MPI_Iallreduce(outgoing, incoming, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call check(incoming(1), incoming(n), 2*turn + 1)
  end subroutine

  subroutine alltoall(bytes, turn) bind(c, name="")
    integer(c_int), value :: bytes, turn
    integer :: n
    n = bytes/8
    outgoing([1, n, n + 1, 2*n]) = turn + me
    call MPI_Alltoall(outgoing, n, MPI_DOUBLE_PRECISION, incoming, n, MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, ierror)
    call check(incoming(1), incoming(2*n) - 1, turn)
  end subroutine

  subroutine add(name, sized, operations, step)
    character(*), intent(in) :: name
    logical, intent(in) :: sized
    integer, intent(in) :: operations
    procedure(barrier) :: step
    interface
      subroutine add_row(name, sized, operations, step) bind(c)
        import
        character(kind=c_char), intent(in) :: name(*)
        integer(c_int), value :: sized, operations
        type(c_funptr), value :: step
      end subroutine
    end interface
    call add_row(name//c_null_char, merge(1, 0, sized), operations, c_funloc(step))
  end subroutine

  subroutine add_fortran_rows() bind(c)
    call add("comm-rank", .false., window, comm_rank)
    call add("barrier", .false., 1, barrier)
    call add("pingpong", .true., 2, pingpong)
    call add("stream", .true., window, stream)
    call add("iring", .true., 1, iring)
    call add("section", .true., 1, section)
    call add("bcast", .true., 2, bcast)
    call add("allreduce", .true., 1, allreduce)
    call add("iallreduce", .true., 1, iallreduce)
    call add("alltoall", .true., 1, alltoall)
  end subroutine

end module
