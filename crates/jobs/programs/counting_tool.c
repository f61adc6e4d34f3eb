/* A profiling tool, to be built as a library: it says how many reductions the program made. */
#include <mpi.h>
#include <stdio.h>

static int reductions;

int MPI_Allreduce(const void *from, void *into, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    reductions++;
    return PMPI_Allreduce(from, into, count, type, op, comm);
}

int MPI_Finalize(void) {
    printf("the tool counted %d\n", reductions);
    return PMPI_Finalize();
}
