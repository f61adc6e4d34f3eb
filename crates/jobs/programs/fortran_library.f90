! Runs on another MPI's Fortran library, through each part that needs more of libmpi than the C interface.
module support
  implicit none
  include 'mpif.h'
  integer :: ierror, handled = 0, calls = 0
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine check(condition, what)
    logical :: condition
    character(*) :: what
    if (.not. condition) error stop what
  end

  subroutine double_it(comm, keyval, extra, old, new, flag, code)
    integer :: comm, keyval, code
    integer(MPI_ADDRESS_KIND) :: extra, old, new
    logical :: flag
    new = 2 * old + extra
    flag = .true.
    code = MPI_SUCCESS
  end

  subroutine note_deletion(comm, keyval, old, extra, code)
    integer :: comm, keyval, code
    integer(MPI_ADDRESS_KIND) :: extra, old
    deleted = old
    code = MPI_SUCCESS
  end

  subroutine add(from, into, length, type)
    integer :: length, type, from(length), into(length)
    into = into + from
  end

  subroutine note_error(comm, code)
    integer :: comm, code
    call MPI_Error_class(code, handled, ierror)
  end

  subroutine query(extra, status, code)
    integer(MPI_ADDRESS_KIND) :: extra
    integer :: status(MPI_STATUS_SIZE), code
    status(MPI_TAG) = int(extra)
    code = MPI_SUCCESS
  end

  subroutine free_it(extra, code)
    integer(MPI_ADDRESS_KIND) :: extra
    integer :: code
    calls = calls + 1
    code = MPI_SUCCESS
  end

  subroutine cancel(extra, complete, code)
    integer(MPI_ADDRESS_KIND) :: extra
    logical :: complete
    integer :: code
    if (.not. complete) calls = calls + 1
    code = MPI_SUCCESS
  end
end module

program main
  use support
  implicit none
  integer :: rank, size, keyval, copy, op, total(1), handler, request, window, status(MPI_STATUS_SIZE)
  integer(MPI_ADDRESS_KIND) :: found, extra = 5, big = 2_MPI_ADDRESS_KIND**40, bytes = 4
  logical :: flag

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
  total = rank + 42
  call MPI_Bcast(total, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
  call check(total(1) == 42, 'broadcast')

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, found, flag, ierror)
  call check(flag .and. found == huge(0), 'predefined attribute')
  call MPI_Comm_create_keyval(double_it, note_deletion, keyval, extra, ierror)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, big, ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
  call MPI_Comm_get_attr(copy, keyval, found, flag, ierror)
  call check(flag .and. found == 2 * big + extra, 'copied attribute')

  call MPI_Op_create(add, .true., op, ierror)
  call MPI_Allreduce([1], total, 1, MPI_INTEGER, op, copy, ierror)
  call MPI_Op_free(op, ierror)
  call check(total(1) == size, 'operation')

  call MPI_Comm_create_errhandler(note_error, handler, ierror)
  call MPI_Comm_set_errhandler(copy, handler, ierror)
  call MPI_Errhandler_free(handler, ierror)
  call MPI_Send(total, 1, MPI_INTEGER, size, 0, copy, ierror)
  call check(handled == MPI_ERR_RANK, 'error handler')
  call MPI_Comm_free(copy, ierror)
  call check(deleted == 2 * big + extra, 'deleted attribute')

  call MPI_Grequest_start(query, free_it, cancel, extra, request, ierror)
  call MPI_Cancel(request, ierror)
  call MPI_Grequest_complete(request, ierror)
  call MPI_Wait(request, status, ierror)
  call check(status(MPI_TAG) == extra .and. calls == 2, 'generalized request')

  call MPI_Win_create(total, bytes, 2, MPI_INFO_NULL, MPI_COMM_SELF, window, ierror)
  call MPI_Win_get_attr(window, MPI_WIN_SIZE, found, flag, ierror)
  call check(flag .and. found == bytes, 'size of a window')
  call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, found, flag, ierror)
  call check(flag .and. found == 2, 'unit of a window')
  call MPI_Win_free(window, ierror)

  call MPI_Finalize(ierror)
  print '(a, i0, a)', 'rank ', rank, ' passed'
end
