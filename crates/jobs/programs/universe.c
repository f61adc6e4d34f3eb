/* A job and the one that it spawns each print MPI_UNIVERSE_SIZE. */
#include <mpi.h>
#include <stdio.h>

int main(int count, char **arguments) {
    MPI_Comm other;
    int *size, flag;
    MPI_Init(&count, &arguments);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &flag);
    if (flag) printf("the universe has %d\n", *size);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
