! What the free-form programs share.
module checks
  implicit none
  integer :: rank, ranks, next, previous
contains
  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (condition) return
    print '(a, i0, 2a)', 'rank ', rank, ' failed: ', what
    error stop 1
  end

  subroutine start()
    use mpi_f08
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    next = modulo(rank + 1, ranks)
    previous = modulo(rank - 1, ranks)
  end

  subroutine finish()
    use mpi_f08
    call MPI_Finalize()
    print '(a, i0, a)', 'rank ', rank, ' passed'
  end
end module
