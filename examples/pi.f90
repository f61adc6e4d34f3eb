! Computes pi as the area under 4 / (1 + x^2) from 0 to 1, with the strips shared among the ranks.
!
!     cargo xtask run -n 4 examples/pi.f90
program main
  use mpi_f08
  implicit none
  integer, parameter :: strips = 10000000
  integer :: rank, ranks, strip
  double precision :: x, share, total

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  share = 0
  do strip = rank, strips - 1, ranks
    x = (strip + 0.5d0) / strips
    share = share + 4 / (1 + x * x)
  end do
  share = share / strips
  call MPI_Reduce(share, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD)

  if (rank == 0) print '(a, f14.12)', 'pi is about ', total
  call MPI_Finalize()
end
