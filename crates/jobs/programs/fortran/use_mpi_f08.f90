! The module mpi_f08, without array sections: handles, large counts, callbacks and profiling.
include 'check.inc'

module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: barriers = 0, handled = 0
contains
  subroutine add(from, into, length, datatype)
    type(c_ptr), value :: from, into
    integer(MPI_COUNT_KIND) :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call c_f_pointer(from, a, [length])
    call c_f_pointer(into, b, [length])
    if (datatype == MPI_INTEGER) b = a + b
  end

  subroutine note_error(file, code)
    type(MPI_File) :: file
    integer :: code
    if (file == MPI_FILE_NULL) call MPI_Error_class(code, handled)
  end
end module

! A profiling tool, written as the standard says.
subroutine MPI_Barrier_f08(comm, ierror)
  use callbacks, only: barriers
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end

program main
  use checks
  use callbacks
  implicit none

  call start()
  call MPI_Barrier(MPI_COMM_WORLD)
  call check(barriers == 1, 'profiling')
  call handles()
  call statuses()
  call large_counts()
  call errors()
  call attributes()
  call finish()
contains
  subroutine handles()
    class(*), allocatable :: anything
    type(c_ptr) :: address
    integer :: bytes
    call check(all(([MPI_SUM, MPI_MAX] /= MPI_SUM) .eqv. [.false., .true.]), 'comparing arrays')
    allocate (anything, source=MPI_COMM_WORLD)
    call check(storage_size(anything) == 32, 'a polymorphic handle')
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Buffer_detach(address, bytes)
    call check(c_associated(address, c_loc(MPI_BUFFER_AUTOMATIC)), 'the automatic buffer')
  end

  subroutine statuses()
    type(MPI_Status) :: status
    integer :: old(MPI_STATUS_SIZE), got, count
    call MPI_Sendrecv(rank, 1, MPI_INTEGER, next, 3, got, 1, MPI_INTEGER, previous, 3, MPI_COMM_WORLD, status)
    call MPI_Status_f082f(status, old)
    call check(got == previous .and. old(MPI_SOURCE) == previous .and. old(MPI_TAG) == 3, 'an old status')
    old(MPI_TAG) = 4
    call MPI_Status_f2f08(old, status)
    call MPI_Get_count(status, MPI_BYTE, count)
    call check(status%MPI_TAG == 4 .and. count == 4, 'a new status')
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, 0, 5, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call check(MPI_STATUS_IGNORE%MPI_TAG == 0, 'an ignored status')
  end

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 5000000000_MPI_COUNT_KIND
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: long
    type(MPI_Op) :: op
    integer :: totals(2)
    call MPI_Type_contiguous(many, MPI_INTEGER, long)
    call MPI_Type_size(long, bytes)
    call MPI_Type_free(long)
    call check(bytes == 4 * many .and. long == MPI_DATATYPE_NULL, 'a long datatype')
    call MPI_Op_create_c(add, .true., op)
    totals = [1, 2]
    call MPI_Allreduce(MPI_IN_PLACE, totals, 2_MPI_COUNT_KIND, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(all(totals == [ranks, 2 * ranks]), 'an operation')
  end

  subroutine errors()
    type(MPI_Errhandler) :: handler
    type(MPI_File) :: file
    integer :: ierror
    call MPI_File_create_errhandler(note_error, handler)
    call MPI_File_set_errhandler(MPI_FILE_NULL, handler)
    call MPI_File_open(MPI_COMM_SELF, 'absent', MPI_MODE_RDONLY, MPI_INFO_NULL, file, ierror)
    call check(ierror /= MPI_SUCCESS .and. handled == MPI_ERR_NO_SUCH_FILE, 'an error handler')
  end

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: value = -2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: found
    type(MPI_Datatype) :: first, second
    integer :: kept, dropped
    logical :: flag
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, kept, value)
    call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, dropped, value)
    call MPI_Type_dup(MPI_REAL, first)
    call MPI_Type_set_attr(first, kept, value)
    call MPI_Type_set_attr(first, dropped, value)
    call MPI_Type_dup(first, second)
    call MPI_Type_get_attr(second, dropped, found, flag)
    call check(.not. flag, 'an attribute that is not copied')
    call MPI_Type_get_attr(second, kept, found, flag)
    call check(flag .and. found == value, 'a copied attribute')
  end
end
