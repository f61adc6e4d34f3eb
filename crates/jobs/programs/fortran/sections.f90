! Array sections in mpi_f08. The reference is the compiler's own assignment.
include 'check.inc'

program main
  use checks
  use mpi_f08
  implicit none
  integer, parameter :: n = 6
  integer, asynchronous :: a(n, n, n), b(n, n, n)
  integer :: expected(n, n, n), seed = 1, trial

  call start()
  call check(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING, 'the constants')
  do trial = 1, 300
    call random_message()
  end do
  call blocking()
  call collectives()
  call persistent()
  call windows()
  call other_types()
  call refusals()
  call finish()
contains
  integer function below(limit)
    integer, intent(in) :: limit
    seed = mod(75 * seed + 74, 65537)
    below = mod(seed, limit)
  end

  function numbers(owner)
    integer, intent(in) :: owner
    integer :: numbers(n, n, n), i
    numbers = reshape([(1000 * owner + i, i=1, n**3)], shape(numbers))
  end

  subroutine reset()
    a = numbers(rank)
    b = -1
    expected = -1
  end

  ! Any bounds and strides, any part of the section, and datatypes that do or do not fit its runs.
  subroutine random_message()
    integer, parameter :: strides(6) = [1, 1, 1, 2, -1, -2]
    integer :: l(3), u(3), s(3), i, width, count, got, sent(n, n, n)
    integer, allocatable :: stream(:)
    type(MPI_Datatype) :: datatype
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    do i = 1, 3
      s(i) = strides(1 + below(6))
      l(i) = 1 + below(2)
      u(i) = n - below(2) * below(n)
      if (s(i) < 0) then
        l(i) = n + 1 - l(i)
        u(i) = n + 1 - u(i)
      end if
    end do
    call reset()
    sent = numbers(previous)
    allocate (stream, source=pack(sent(l(1):u(1):s(1), l(2):u(2):s(2), l(3):u(3):s(3)), .true.))
    width = 1 + below(3)
    count = below(size(stream) / width + 1)
    stream(count * width + 1:) = -1
    associate (part => expected(l(1):u(1):s(1), l(2):u(2):s(2), l(3):u(3):s(3)))
      part = reshape(stream, shape(part))
    end associate

    call MPI_Type_contiguous(width, MPI_INTEGER, datatype)
    call MPI_Type_commit(datatype)
    call MPI_Irecv(b(l(1):u(1):s(1), l(2):u(2):s(2), l(3):u(3):s(3)), count, datatype, previous, 0, MPI_COMM_WORLD, &
                   requests(1))
    call MPI_Isend(a(l(1):u(1):s(1), l(2):u(2):s(2), l(3):u(3):s(3)), int(count, MPI_COUNT_KIND), datatype, next, 0, &
                   MPI_COMM_WORLD, requests(2))
    call MPI_Type_free(datatype)
    call MPI_Waitall(2, requests, statuses)
    call MPI_Get_count(statuses(1), MPI_INTEGER, got)
    call check(all(b == expected) .and. got == count * width, 'a message')
  end

  ! A receive that its section just holds, of a message that is shorter, in runs of one to five integers.
  subroutine blocking()
    integer :: width, sent(n, n, n)
    sent = numbers(previous)
    do width = 1, n - 1
      call reset()
      call MPI_Sendrecv(a(:width, :, 2:), width * n * (n - 1), MPI_INTEGER, next, 0, b(:width, :, :), width * n * n, &
                        MPI_INTEGER, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
      expected(:width, :, :n - 1) = sent(:width, :, 2:)
      call check(all(b == expected), 'a blocking message')
    end do
  end

  subroutine collectives()
    type(MPI_Request) :: request
    logical :: done
    integer :: i
    call reset()
    call MPI_Allgather(a(1, 1:3:2, 1), 2, MPI_INTEGER, b(2, 1:2, :), 2, MPI_INTEGER, MPI_COMM_WORLD)
    do i = 1, ranks
      expected(2, 1:2, i) = 1000 * (i - 1) + [1, 2 * n + 1]
    end do
    call check(all(b == expected), 'a gathering')

    call reset()
    call MPI_Iallreduce(a(::2, 1, 1), b(3, n:1:-1, 1), 3, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, request)
    ! This is in the section, but not in the message.
    b(3, 1, 1) = 8
    done = .false.
    do while (.not. done)
      call MPI_Request_get_status(request, done, MPI_STATUS_IGNORE)
    end do
    expected(3, :, 1) = [8, -1, -1, 1000 * (ranks - 1) + [5, 3, 1]]
    call check(all(b == expected), 'a nonblocking reduction')
    b = 0
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(b == 0), 'a result that arrives once')
  end

  subroutine persistent()
    type(MPI_Request) :: request
    integer :: round
    call MPI_Allreduce_init(MPI_IN_PLACE, b(1, :, 1), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 3
      b = round
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call check(all(b(1, :, 1) == round * ranks) .and. all(b(2:, :, :) == round), 'a persistent reduction')
    end do
    call MPI_Request_free(request)
  end

  subroutine windows()
    type(MPI_Win) :: window
    integer(MPI_ADDRESS_KIND) :: bytes = 4 * n**3, place = 0
    integer :: theirs(n, n, n)
    call reset()
    call MPI_Win_create(a, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(b(1, :, 1), n, MPI_INTEGER, next, place, n, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Accumulate(b(1, :, 1), n, MPI_INTEGER, next, place, n, MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    theirs = numbers(rank)
    call check(all(a(:, 1, 1) == 2 * theirs(:, 1, 1)), 'one-sided accesses')
    call MPI_Win_free(window)
  end

  subroutine other_types()
    type particle
      real(8) :: mass
      integer :: charge
    end type
    type(particle), target :: particles(3)
    integer, pointer :: charges(:)
    character(2) :: names(3)
    character(40) :: packed
    integer(MPI_ADDRESS_KIND) :: position, room = 40
    particles = particle(1, rank)
    call MPI_Bcast(particles%charge, 3, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call check(all(particles%charge == 0) .and. all(nint(particles%mass) == 1), 'a component')
    particles%charge = [1, 2, 3] * (rank + 1)
    charges => particles%charge
    call through_a_pointer(charges)
    call check(all(particles%charge == [1, 2, 3]) .and. all(nint(particles%mass) == 1), 'a pointer to a component')
    names = ['ab', 'cd', 'ef']
    position = 0
    call MPI_Pack_external('external32', names(3:1:-2), 4, MPI_CHARACTER, packed, room, position)
    call check(packed(:position) == 'efab', 'characters')
  end

  subroutine through_a_pointer(values)
    integer, pointer, intent(in) :: values(:)
    call MPI_Bcast(values, 3, MPI_INTEGER, 0, MPI_COMM_WORLD)
  end

  subroutine refusals()
    type(MPI_Comm) :: comm
    type(MPI_File) :: file
    type(MPI_Win) :: window
    integer :: code, class
    call MPI_Comm_dup(MPI_COMM_SELF, comm)
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
    call MPI_Send(a(1, :, 1), n + 1, MPI_INTEGER, 0, 0, comm, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_COUNT, 'a count beyond the section')
    call MPI_Win_create(a(1, :, 1), 8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, comm, window, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'a window with gaps')
    call MPI_File_open(MPI_COMM_WORLD, 'data', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_write(file, a(1, :, 1), n + 1, MPI_INTEGER, MPI_STATUS_IGNORE, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_COUNT, 'the handler of a file')
    call MPI_File_close(file)
  end
end
