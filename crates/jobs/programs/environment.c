/* Starting, stopping and asking about the library. This also builds against the other MPIs of its family. */
#include <unistd.h>

#include "check.h"

static void check_state(bool initialized, bool finalized) {
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
}

static void versions(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int version, length = GET(int, MPI_Get_library_version, library);
    CHECK(length == strlen(library) && strncmp(library, "Candor ", 7) == 0);
    CHECK(GET(int, MPI_Get_version, &version) == 0 && version == 5);
}

static void processor_is_the_host(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    gethostname(host, sizeof host);
    CHECK_EQ(GET(int, MPI_Get_processor_name, name), strlen(host));
    CHECK(strcmp(name, host) == 0);
}

static void clock_counts_seconds(void) {
    double before = MPI_Wtime();
    usleep(20000);
    double elapsed = MPI_Wtime() - before;
    CHECK(elapsed > 0.019 && elapsed < 19);
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 1e-3);
}

static void allocated_memory_carries_messages(void) {
    static const int sizes[] = {1, 100 * KIB, 5 * MIB};
    EACH(bytes, sizes) {
        char *out = GET(char *, MPI_Alloc_mem, *bytes, MPI_INFO_NULL),
             *in = GET(char *, MPI_Alloc_mem, *bytes + 1, MPI_INFO_NULL);
        fill(out, *bytes, rank);
        MPI_Sendrecv(out, *bytes, MPI_BYTE, right, 0, in + 1, *bytes, MPI_BYTE, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_FILLED(in + 1, *bytes, left);
        MPI_Free_mem(out);
        MPI_Free_mem(in);
    }
}

int main(void) {
    check_state(false, false);
    versions();
    start();
    check_state(true, false);
    RUN(versions);
    RUN(processor_is_the_host);
    RUN(clock_counts_seconds);
    RUN(allocated_memory_carries_messages);
    finish();
    check_state(true, true);
}
