/* The last rank makes the mistake that the argument names, under the default handler, while the others wait.
 */
#include "check.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    int data[2] = {0};
    if (strcmp(argv[1], "before-init") == 0) MPI_Barrier(WORLD);
    start();
    if (rank == size - 1) {
        if (strcmp(argv[1], "count") == 0) MPI_Send(data, -1, MPI_INT, 0, 0, WORLD);
        if (strcmp(argv[1], "rank") == 0) MPI_Send(data, 1, MPI_INT, 99, 0, WORLD);
        if (strcmp(argv[1], "truncation") == 0) {
            MPI_Send(data, 2, MPI_INT, rank, 0, WORLD);
            MPI_Recv(data, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_Barrier(WORLD);
    return finish();
}
