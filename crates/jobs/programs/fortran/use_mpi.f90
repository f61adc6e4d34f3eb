! The module mpi, on the arguments that need converting: strings, files, sentinels and callbacks.
include 'check.inc'

module negated
  use mpi
  implicit none
contains
  subroutine to_file(user, datatype, count, file, position, factor, code)
    integer :: user(*), datatype, count, file(*), code
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: factor
    file(:count) = int(factor) * user(position + 1:position + count)
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end

  subroutine extent_in_file(datatype, extent, factor, code)
    integer :: datatype, code
    integer(MPI_ADDRESS_KIND) :: extent, factor
    extent = 4
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. factor == -1)
  end
end module

program main
  use checks
  use mpi
  implicit none
  integer :: ierror, parent

  call start()
  call MPI_Comm_get_parent(parent, ierror)
  if (parent /= MPI_COMM_NULL) then
    call report_arguments()
    call MPI_Finalize(ierror)
  else
    call strings()
    call files()
    call memory()
    call topologies()
    call spawning()
    call finish()
  end if
contains
  subroutine strings()
    integer :: info, length
    character(8) :: text
    logical :: flag
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  key ', ' a b c  ', ierror)
    text = 'kept'
    length = 0
    call MPI_Info_get_string(info, 'key', length, text, flag, ierror)
    call check(flag .and. length == 5 .and. text == 'kept', 'asking for a length')
    length = 3
    call MPI_Info_get_string(info, 'key', length, text, flag, ierror)
    call check(length == 5 .and. text == 'a b', 'a cut value')
    call MPI_Info_get(info, 'other', 8, text, flag, ierror)
    call check(.not. flag .and. text == 'a b', 'a missing key')
    call MPI_Info_free(info, ierror)

    call MPI_Comm_set_name(MPI_COMM_SELF, ' me   ', ierror)
    call MPI_Comm_get_name(MPI_COMM_SELF, text, length, ierror)
    call check(text == ' me' .and. length == 3, 'leading blanks of a name')
    text = 'xxxxxxxx'
    call MPI_Comm_get_name(MPI_COMM_WORLD, text(:3), length, ierror)
    call check(text == 'MPIxxxxx', 'a short variable')
  end

  subroutine files()
    use negated
    integer :: file, back(2)
    integer(MPI_OFFSET_KIND) :: place
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, to_file, extent_in_file, -1_MPI_ADDRESS_KIND, ierror)
    call MPI_File_open(MPI_COMM_WORLD, 'data   ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, ierror)
    place = 8 * rank
    call MPI_File_set_view(file, place, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL, ierror)
    call MPI_File_write(file, [rank, 5], 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, back, 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call check(ierror == MPI_SUCCESS .and. all(back == [-rank, -5]), 'a representation')
    call MPI_File_close(file, ierror)
    call check(file == MPI_FILE_NULL, 'a closed file')
  end

  subroutine memory()
    use, intrinsic :: iso_c_binding
    use mpi, only: MPI_Type_extent
    type(c_ptr) :: address
    real(8), pointer :: values(:, :)
    integer :: bytes, pool(100)
    call MPI_Alloc_mem(48_MPI_ADDRESS_KIND, MPI_INFO_NULL, address, ierror)
    call c_f_pointer(address, values, [2, 3])
    values = rank
    call PMPI_Bcast(values, 6, MPI_REAL8, ranks - 1, MPI_COMM_WORLD, ierror)
    call MPI_Sizeof(values, bytes, ierror)
    call check(all(nint(values) == ranks - 1) .and. bytes == 8, 'allocated memory')
    call MPI_Free_mem(values, ierror)
    call MPI_Type_extent(MPI_2INTEGER, bytes, ierror)
    call check(bytes == 8, 'a removed call')

    call MPI_Buffer_attach(pool, 400, ierror)
    pool = 7
    call MPI_Buffer_detach(pool, bytes, ierror)
    call check(bytes == 400 .and. all(pool == 7), 'a detached buffer')
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierror)
    call MPI_Bsend(pool, 100, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
    call MPI_Recv(pool, 100, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
    call MPI_Buffer_detach(pool, bytes, ierror)
  end

  subroutine topologies()
    integer :: comm, sizes(2), place(2), sources, targets
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.false., .true.], .false., comm, ierror)
    call MPI_Cart_get(comm, 2, sizes, periods, place, ierror)
    call check(all(periods .eqv. [.false., .true.]), 'logicals')
    call MPI_Comm_free(comm, ierror)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [previous], MPI_UNWEIGHTED, 1, [next], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., comm, ierror)
    call MPI_Dist_graph_neighbors_count(comm, sources, targets, weighted, ierror)
    call check(.not. weighted, 'no weights')
    call MPI_Comm_free(comm, ierror)
  end

  subroutine spawning()
    character(4096) :: commands(2)
    character(6) :: arguments(2, 3)
    character(20) :: lines(2)
    integer :: children
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = ['a     ', ' b c  ', '      ']
    arguments(2, :) = ['d     ', '      ', 'unread']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE, ierror)
    call MPI_Allgather(lines(1), 0, MPI_CHARACTER, lines, 20, MPI_CHARACTER, children, ierror)
    call check(lines(1) == '/a/b c' .and. lines(2) == '/d', 'the arguments of children')
    call MPI_Comm_disconnect(children, ierror)
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                        MPI_ERRCODES_IGNORE, ierror)
    call MPI_Allgather(lines(2), 0, MPI_CHARACTER, lines, 20, MPI_CHARACTER, children, ierror)
    call check(lines(1) == '', 'no arguments')
    call MPI_Comm_disconnect(children, ierror)
  end

  subroutine report_arguments()
    character(20) :: line, argument
    integer :: i
    line = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      line = trim(line)//'/'//argument
    end do
    call MPI_Allgather(line, 20, MPI_CHARACTER, argument, 0, MPI_CHARACTER, parent, ierror)
    call MPI_Comm_disconnect(parent, ierror)
  end
end
