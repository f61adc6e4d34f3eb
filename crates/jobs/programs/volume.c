/* Very many communicators, messages, requests and parts of a datatype. */
#include "volume.h"

static void communicators(void) {
    MPI_Comm *comms = zeroed(n, sizeof *comms);
    for (int made = 0, batch; made < n; made += batch) {
        batch = n - made < KIB ? n - made : KIB;
        for (int i = 0; i < batch; i++) MPI_Comm_idup(WORLD, &comms[made + i], &requests[i]);
        wait_for(batch);
    }
    UP(i) MPI_Irecv(&in[i], 1, MPI_INT, left, 0, comms[i], &requests[i]);
    DOWN(i) MPI_Send(&out[i], 1, MPI_INT, right, 0, comms[i]);
    wait_for(n);
    check_arrivals();
    UP(i) MPI_Comm_free(&comms[i]);
    free(comms);
}

static void posted_receives(void) {
    UP(i) MPI_Irecv(&in[i], 1, MPI_INT, i % 2 ? left : MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    DOWN(i) MPI_Issend(&out[i], 1, MPI_INT, right, i, WORLD, &requests[n + i]);
    wait_for(2 * n);
    check_arrivals();
}

static void unexpected_messages(void) {
    UP(i) MPI_Issend(&out[i], 1, MPI_INT, right, i, WORLD, &requests[i]);
    DOWN(i) MPI_Recv(&in[i], 1, MPI_INT, left, i, WORLD, MPI_STATUS_IGNORE);
    wait_for(n);
    check_arrivals();
}

static void probed_messages(void) {
    MPI_Message *messages = zeroed(n, sizeof *messages);
    UP(i) MPI_Isend(&out[i], 1, MPI_INT, right, 0, WORLD, &requests[i]);
    UP(i) MPI_Mprobe(left, 0, WORLD, &messages[i], MPI_STATUS_IGNORE);
    SCATTERED(i) MPI_Mrecv(&in[i], 1, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
    wait_for(n);
    check_arrivals();
    free(messages);
}

static void requests_taken_one_by_one(void) {
    UP(i) MPI_Irecv(&in[i], 1, MPI_INT, left, 0, WORLD, &requests[i]);
    UP(i) MPI_Send(&out[i], 1, MPI_INT, right, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int taken = 0, index; taken <= n; taken++) {
        MPI_Waitany(n, requests, &index, MPI_STATUS_IGNORE);
        CHECK_EQ(index == MPI_UNDEFINED, taken == n);
    }
    check_arrivals();
}

static void persistent_requests(void) {
    UP(i) MPI_Recv_init(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    UP(i) MPI_Ssend_init(&out[i], 1, MPI_INT, right, i, WORLD, &requests[2 * n - 1 - i]);
    MPI_Startall(2 * n, requests);
    wait_for(2 * n);
    check_arrivals();
    SCATTERED(i) MPI_Request_free(&requests[i]), MPI_Request_free(&requests[n + i]);
}

static void cancel(MPI_Request *request) {
    MPI_Cancel(request);
    MPI_Status status = GET(MPI_Status, MPI_Wait, request);
    CHECK(GET(int, MPI_Test_cancelled, &status));
}

static void cancelled_receives(void) {
    UP(i) MPI_Irecv(&in[i], 1, MPI_INT, left, 0, WORLD, &requests[i]);
    SCATTERED(i) cancel(&requests[i]);
}

static void cancelled_sends(void) {
    UP(i) MPI_Issend(&out[i], 1, MPI_INT, right, 0, WORLD, &requests[i]);
    SCATTERED(i) MPI_Cancel(&requests[i]);
    UP(i) cancel(&requests[i]);
}

static void forgotten_sends(void) {
    UP(i) MPI_Issend(&out[i], 1, MPI_INT, right, i, WORLD, requests), MPI_Request_free(requests);
    SCATTERED(i) MPI_Recv(&in[i], 1, MPI_INT, left, i, WORLD, MPI_STATUS_IGNORE);
    check_arrivals();
}

static void buffered_sends(void) {
    int length = n * (sizeof(int) + MPI_BSEND_OVERHEAD);
    void *buffer = zeroed(length, 1);
    MPI_Buffer_attach(buffer, length);
    UP(i) MPI_Bsend(&out[i], 1, MPI_INT, right, i, WORLD);
    SCATTERED(i) MPI_Recv(&in[i], 1, MPI_INT, left, i, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &length);
    check_arrivals();
    free(buffer);
}

/* Each rank starts all of them before the next starts any. */
static void collectives(void) {
    int count = n / 4;
    if (rank != 0) MPI_Recv(NULL, 0, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) MPI_Iallreduce(&out[i], &in[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i]);
    if (right != 0) MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD);
    wait_for(count);
    CHECK_INTS(in, out, count);
}

static void persistent_collectives(void) {
    int count = n / 8;
    for (int i = 0; i < count; i++)
        MPI_Allreduce_init(&out[i], &in[i], 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &requests[i]);
    for (int i = 0; i < count; i++) MPI_Start(&requests[rank == 0 ? i : count - 1 - i]);
    wait_for(count);
    CHECK_INTS(in, out, count);
    for (int i = 0; i < count; i++) MPI_Request_free(&requests[i]);
}

static void partitioned_requests(void) {
    int count = n / 8;
    for (int i = 0; i < count; i++) {
        MPI_Psend_init(&out[i], 1, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[2 * i]);
        MPI_Precv_init(&in[i], 1, 1, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &requests[2 * i + 1]);
    }
    MPI_Startall(2 * count, requests);
    for (int i = 0; i < count; i++) MPI_Pready(0, requests[2 * i]);
    wait_for(2 * count);
    CHECK_INTS(in, out, count);
    for (int i = 0; i < 2 * count; i++) MPI_Request_free(&requests[i]);
}

static void windows(void) {
    int count = n / 8;
    MPI_Win *wins = zeroed(count, sizeof *wins);
    for (int i = 0; i < count; i++) MPI_Win_create(&out[i], sizeof *out, 1, MPI_INFO_NULL, WORLD, &wins[i]);
    for (int i = 0; i < count; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, right, 0, wins[i]);
        MPI_Get(&in[i], 1, MPI_INT, right, 0, 1, MPI_INT, wins[i]);
    }
    for (int i = 0; i < count; i++) MPI_Win_unlock(right, wins[i]);
    CHECK_INTS(in, out, count);
    for (int i = 0; i < count; i++) MPI_Win_free(&wins[i]);
    free(wins);
}

static void partitions(void) {
    MPI_Psend_init(out, n, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, n, 1, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    DOWN(i) MPI_Pready(i, requests[0]);
    wait_for(2);
    check_arrivals();
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void window_requests(void) {
    MPI_Win win = GET(MPI_Win, MPI_Win_create, out, n * sizeof *out, sizeof *out, MPI_INFO_NULL, WORLD);
    MPI_Win_lock_all(0, win);
    UP(i) MPI_Rget(&in[i], 1, MPI_INT, right, i, 1, MPI_INT, win, &requests[i]);
    wait_for(n);
    check_arrivals();
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Rank 0 cannot finish the first until it has started all. Each takes steps of all ranks, so there are fewer. */
static void collectives_on_a_file(void) {
    int count = n / 128;
    MPI_File file = scratch("");
    MPI_File_seek(file, rank * count * sizeof(int), MPI_SEEK_SET);
    if (rank != 0) MPI_Barrier(WORLD);
    for (int i = 0; i < count; i++) MPI_File_iwrite_all(file, &out[i], 1, MPI_INT, &requests[i]);
    if (rank == 0) MPI_Barrier(WORLD);
    MPI_File_read_at_all(file, rank * count * sizeof(int), in, count, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_INTS(in, out, count);
    wait_for(count);
    MPI_File_close(&file);
}

/* Has `type`, whose ints lie at `places`, carry them in a message, to a window and to a file. */
static void carry(MPI_Datatype type, const int *places) {
    MPI_Aint lower, extent = GET(MPI_Aint, MPI_Type_get_true_extent, type = committed(type), &lower);
    int *spread = zeroed(extent, 1);
    MPI_Win win = GET(MPI_Win, MPI_Win_create, spread, extent, 1, MPI_INFO_NULL, WORLD);
    MPI_Win_fence(0, win);
    MPI_Put(out, n, MPI_INT, right, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    UP(i) CHECK_EQ(spread[places[i]], i);
    MPI_Sendrecv(spread, 1, type, right, 0, in, n, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    check_arrivals();

    MPI_File file = scratch("");
    MPI_File_write_at_all(file, 0, spread, extent, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, in, n, MPI_INT, MPI_STATUS_IGNORE);
    check_arrivals();
    MPI_File_close(&file);
    MPI_Type_free(&type);
    free(spread);
}

static int *irregular_places(void) {
    int *places = zeroed(n, sizeof *places);
    UP(i) places[i + 1] = places[i] + 1 + noise(0, i) % 3;
    return places;
}

static void blocks_of_a_datatype(void) {
    int *places = irregular_places();
    carry(GET(MPI_Datatype, MPI_Type_create_indexed_block, n, 1, places, MPI_INT), places);
    free(places);
}

static void levels_of_a_datatype(void) {
    int *places = irregular_places();
    MPI_Datatype type = GET(MPI_Datatype, MPI_Type_dup, MPI_INT);
    for (int i = 1; i < n; i++) {
        MPI_Datatype parts[] = {type, MPI_INT};
        MPI_Type_create_struct(2, INTS(1, 1), (MPI_Aint[]){0, sizeof(int) * places[i]}, parts, &type);
        MPI_Type_free(&parts[0]);
    }
    carry(type, places);
    free(places);
}

/* Each level has another type than the one before it. */
static void levels_in_external32(void) {
    MPI_Datatype type = GET(MPI_Datatype, MPI_Type_dup, MPI_INT);
    for (int i = 1; i < n; i++) {
        MPI_Datatype parts[] = {type, i % 2 ? MPI_UNSIGNED : MPI_INT};
        MPI_Type_create_struct(2, INTS(1, 1), (MPI_Aint[]){0, 2 * sizeof(int) * i}, parts, &type);
        MPI_Type_free(&parts[0]);
    }
    int *spread = zeroed(2 * n, sizeof(int));
    MPI_Aint bytes = n * sizeof(int);
    MPI_Unpack_external("external32", out, bytes, &(MPI_Aint){0}, spread, 1, type = committed(type));
    UP(i) CHECK_EQ((int)__builtin_bswap32(spread[2 * i]), i);
    MPI_Pack_external("external32", spread, 1, type, in, bytes, &(MPI_Aint){0});
    check_arrivals();
    MPI_Type_free(&type);
    free(spread);
}

int main(int argc, char **argv) {
    const struct volume_case cases[] = {
        CASE(communicators),
        CASE(posted_receives),
        CASE(unexpected_messages),
        CASE(probed_messages),
        CASE(requests_taken_one_by_one),
        CASE(persistent_requests),
        CASE(cancelled_receives),
        CASE(cancelled_sends),
        CASE(forgotten_sends),
        CASE(buffered_sends),
        CASE(collectives),
        CASE(persistent_collectives),
        CASE(partitioned_requests),
        CASE(windows),
        CASE(partitions),
        CASE(window_requests),
        CASE(collectives_on_a_file),
        CASE(blocks_of_a_datatype),
        CASE(levels_of_a_datatype),
        CASE(levels_in_external32),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
