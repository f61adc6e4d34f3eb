/* Transfers whose lengths and offsets fit no 32 bits, on two ranks. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

/* A buffer is one stretch of memory mapped again and again, and then a tail of its own. 2^32 is no multiple of
 * the stretch, so data from an offset that has wrapped shows. */
enum { STRETCH = 67 * 64 * KIB, REPEATS = 980 };
static const MPI_Count BODY = (MPI_Count)STRETCH * REPEATS, BYTES = BODY + STRETCH;

static char *out, *in;

static char *map_buffer(void) {
    int access = PROT_READ | PROT_WRITE, file = memfd_create("stretch", 0);
    char *start = mmap(NULL, BYTES, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED && ftruncate(file, STRETCH) == 0);
    for (char *at = start; at < start + BODY; at += STRETCH)
        CHECK(mmap(at, STRETCH, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) == at);
    close(file);
    return start;
}

static void check_arrival_from(int sender) {
    CHECK_FILLED(in, STRETCH, size);
    CHECK_FILLED(in + BODY, STRETCH, sender);
    memset(in, 0, STRETCH);
    memset(in + BODY, 0, STRETCH);
}

static void message(void) {
    if (rank == 0) return (void)MPI_Send_c(out, BYTES, MPI_BYTE, 1, 0, WORLD);
    MPI_Status status = GET(MPI_Status, MPI_Recv_c, in, BYTES, MPI_BYTE, 0, 0, WORLD);
    CHECK_EQ(GET(MPI_Count, MPI_Get_count_c, &status, MPI_BYTE), BYTES);
    check_arrival_from(0);
}

static void get(void) {
    MPI_Win win = GET(MPI_Win, MPI_Win_create, out, BYTES, 1, MPI_INFO_NULL, WORLD);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Get_c(in, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    if (rank == 0) check_arrival_from(1);
}

static void broadcast(void) {
    MPI_Bcast_c(rank == 1 ? out : in, BYTES, MPI_BYTE, 1, WORLD);
    if (rank == 0) check_arrival_from(1);
}

/* Each half is a whole number of stretches, but for the tail, which makes the second one longer. */
static void allgather(void) {
    MPI_Count counts[] = {BODY / 2, BODY / 2 + STRETCH};
    MPI_Aint places[] = {0, BODY / 2};
    MPI_Allgatherv_c(out + places[rank], counts[rank], MPI_BYTE, in, counts, places, MPI_BYTE, WORLD);
    check_arrival_from(1);
}

/* Applying this operation again changes nothing, which a buffer that repeats itself needs. */
static void allreduce(void) {
    if (rank == 0) memset(out + BODY, 0, STRETCH);
    MPI_Allreduce_c(out, in, BYTES, MPI_BYTE, MPI_BOR, WORLD);
    check_arrival_from(1);
}

int main(void) {
    start();
    CHECK(size == 2 && BODY > 1LL << 32);
    out = map_buffer(), in = map_buffer();
    fill(out, STRETCH, size);
    fill(out + BODY, STRETCH, rank);
    for (int round = 0; round < ROUNDS; round++) MPI_Barrier(WORLD);
    RUN(message);
    RUN(get);
    RUN(broadcast);
    RUN(allgather);
    RUN(allreduce);
    return finish();
}
