/* The smallest whole job. Its caller times it from launch to exit. */
#include "library.h"

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) print_library();
    return MPI_Finalize();
}
