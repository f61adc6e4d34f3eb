/* What a rank learns from its launcher. This also builds against the other MPIs of its family.
 *
 * With the argument `abort` the last rank ends the job while the others wait for it. */
#include "check.h"

typedef char Name[MPI_MAX_PROCESSOR_NAME];

static void a_broadcast_comes_first(void) {
    int value = rank == 0 ? 42 : 0;
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    CHECK_EQ(value, 42);
}

static void ranks_share_memory_with_their_host(void) {
    Name own = "", *names = zeroed(size, sizeof(Name));
    GET(int, MPI_Get_processor_name, own);
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, WORLD);
    int neighbours = 0;
    for (int other = 0; other < size; other++) neighbours += strcmp(names[other], own) == 0;
    MPI_Comm host = GET(MPI_Comm, MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL);
    CHECK_EQ(GET(int, MPI_Comm_size, host), neighbours);
    MPI_Comm_free(&host);
    free(names);
}

static void the_job_has_attributes(void) {
    int *value;
    if (GET(int, MPI_Comm_get_attr, WORLD, MPI_UNIVERSE_SIZE, &value)) CHECK(*value >= 1);
    if (GET(int, MPI_Comm_get_attr, WORLD, MPI_APPNUM, &value)) CHECK_EQ(*value, 0);
}

int main(int count, char **arguments) {
    start();
    if (count > 1 && strcmp(arguments[1], "abort") == 0 && rank == size - 1) MPI_Abort(WORLD, 7);
    RUN(a_broadcast_comes_first);
    RUN(ranks_share_memory_with_their_host);
    RUN(the_job_has_attributes);
    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    GET(int, MPI_Get_library_version, library);
    if (rank == 0) printf("%d ranks on %s\n", size, strtok(library, " "));
    return finish();
}
