/* A common mistake: each rank sends to the next before it receives. That works for 1000 numbers, and hangs for a million.
 *
 *     cargo xtask run -n 4 examples/deadlock.c [NUMBERS]
 */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size, count = argc > 1 ? atoi(argv[1]) : 1000000;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double *numbers = calloc(count, sizeof *numbers);
    MPI_Send(numbers, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Recv(numbers, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    free(numbers);
    MPI_Finalize();
    return 0;
}
