/* Prints what a rank holds after MPI_Init and, unless given an argument, after the traffic of a typical solver. */
#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include "check.h"

static int descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1;
}

static long proportional_kib(void) {
    long kib = 0;
    FILE *memory = fopen("/proc/self/smaps_rollup", "r");
    for (char line[200]; fgets(line, sizeof line, memory);) sscanf(line, "Pss: %ld", &kib);
    fclose(memory);
    return kib;
}

static void show(void) {
    struct mallinfo2 heap = mallinfo2();
    printf("heap %zu descriptors %d pss %ld\n", heap.uordblks + heap.hblkhd, descriptors(), proportional_kib());
    fflush(stdout);
}

int main(int argc, char **argv) {
    (void)argv;
    start();
    if (argc > 1) show(), _exit(0);
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    for (int round = 0, value; round < ROUNDS; round++) {
        MPI_Sendrecv(&rank, 1, MPI_INT, right, 0, &value, 1, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(value, left);
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(value, size * (size - 1));
    }
    show();
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    return finish();
}
