/* Computes pi as the area under 4 / (1 + x^2) from 0 to 1, with the strips shared among the ranks.
 *
 *     cargo xtask run -n 4 examples/pi.c [STRIPS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long strips = 10000000;
    if (rank == 0 && argc > 1) {
        char *rest;
        strips = strtol(argv[1], &rest, 10);
        if (strips < 1 || *rest != '\0') {
            fprintf(stderr, "pi: the number of strips must be a positive integer, not \"%s\"\n", argv[1]);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
    }
    MPI_Bcast(&strips, 1, MPI_LONG, 0, MPI_COMM_WORLD);

    double share = 0, pi;
    for (long strip = rank; strip < strips; strip += size) {
        double x = (strip + 0.5) / strips;
        share += 4 / (1 + x * x);
    }
    share /= strips;
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    if (rank == 0)
        printf("pi is about %.12f (%ld strips on %d rank%s)\n", pi, strips, size, size == 1 ? "" : "s");
    MPI_Finalize();
    return 0;
}
