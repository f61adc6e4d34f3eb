/* Windows as objects: their memory, attributes, hints, names and errors. */
#include "windows.h"

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    CHECK(GET(int, MPI_Win_get_attr, win, key, &value));
    return value;
}

static bool has_hint(MPI_Win win, const char *key, const char *expected) {
    char value[100];
    MPI_Info info = GET(MPI_Info, MPI_Win_get_info, win);
    bool has = GET(int, MPI_Info_get_string, info, key, INTS(sizeof value), value) && !strcmp(value, expected);
    MPI_Info_free(&info);
    return has;
}

/* Rank 0 of each host gives nothing, and the others an odd number of bytes. */
static void shared_memory_is_contiguous(void) {
    MPI_Comm host = GET(MPI_Comm, MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL);
    int me = GET(int, MPI_Comm_rank, host), ranks = GET(int, MPI_Comm_size, host), unit;
    char *own, *first, *next;
    MPI_Aint bytes;
    MPI_Win win = GET(MPI_Win, MPI_Win_allocate_shared, 7 * me, me + 1, MPI_INFO_NULL, host, &own);
    MPI_Comm_free(&host);
    fill(own, 7 * me, me);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &next);
    CHECK_EQ(bytes, ranks > 1 ? 7 : 0);
    for (int other = 1; other < ranks; other++, next += bytes) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &first);
        CHECK(first == next && bytes == 7 * other && unit == other + 1 && (other != me || first == own));
        CHECK_FILLED(first, bytes, other);
    }
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_SHARED);
    MPI_Win_free(&win);
}

static void hints_shape_memory_and_are_reported(void) {
    MPI_Info info = info_of("mpi_minimum_memory_alignment", "2097152");
    MPI_Info_set(info, "accumulate_ordering", "sideways");
    char *base, *next;
    MPI_Win win = GET(MPI_Win, MPI_Win_allocate_c, 100, 4, info, WORLD, &base);
    CHECK_EQ((uintptr_t)base % (2 * MIB), 0);
    CHECK(attribute(win, MPI_WIN_BASE) == base);
    CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), 100);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 4);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    CHECK(has_hint(win, "accumulate_ordering", "rar,raw,war,waw") && has_hint(win, "no_locks", "false"));
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_set_info(win, info);
    CHECK(has_hint(win, "no_locks", "true"));
    MPI_Aint bytes, unit;
    MPI_Win_shared_query_c(win, rank, &bytes, &unit, &next);
    CHECK(next == base && bytes == 100 && unit == 4);
    MPI_Win_free(&win);
    win = GET(MPI_Win, MPI_Win_allocate, 0, 1, info, WORLD, &base);
    CHECK(base == NULL);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

/* MPI_PROC_NULL means the lowest rank with any bytes, even if this one cannot reach them. */
static void a_created_window_shares_only_what_is_own(void) {
    char own[8], *first;
    int lowest = size > 1, unit;
    MPI_Aint bytes;
    MPI_Win win = GET(MPI_Win, MPI_Win_create, own, rank < lowest ? 0 : sizeof own, 1, MPI_INFO_NULL, WORLD);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(rank == lowest ? bytes == sizeof own && first == own : bytes == 0);
    MPI_Win_free(&win);
}

/* Rank 0 runs out of room for locks in shared memory first, and the second round reuses that room. */
static void every_created_window_has_locks_of_its_own(void) {
    enum { WINDOWS = 70 };
    MPI_Comm some = GET(MPI_Comm, MPI_Comm_split, WORLD, rank < 2, 0);
    for (int round = 0; round < 2; round++) {
        int counts[WINDOWS] = {0};
        MPI_Win wins[WINDOWS];
        for (int at = 0; at < WINDOWS; at++)
            if (at >= 3 || rank < 2)
                MPI_Win_create(counts + at, sizeof(int), 1, MPI_INFO_NULL, at < 3 ? some : WORLD, wins + at);
        for (int at = 3; at < WINDOWS; at++) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, wins[at]);
        for (int at = WINDOWS, count; at-- > 3;) {
            MPI_Get(&count, 1, MPI_INT, 0, 0, 1, MPI_INT, wins[at]);
            MPI_Win_flush(0, wins[at]);
            count++;
            MPI_Put(&count, 1, MPI_INT, 0, 0, 1, MPI_INT, wins[at]);
            MPI_Win_unlock(0, wins[at]);
        }
        for (int at = rank < 2 ? 0 : 3; at < WINDOWS; at++) {
            MPI_Win_free(wins + at);
            CHECK_EQ(counts[at], rank == 0 && at >= 3 ? size : 0);
        }
    }
    MPI_Comm_free(&some);
}

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void names_groups_and_attributes(struct window w) {
    char name[MPI_MAX_OBJECT_NAME];
    CHECK_EQ(GET(int, MPI_Win_get_name, w.win, name), 0);
    MPI_Win_set_name(w.win, "halo  ");
    CHECK(GET(int, MPI_Win_get_name, MPI_Win_f2c(MPI_Win_c2f(w.win)), name) == 4 && !strcmp(name, "halo"));
    MPI_Group group = GET(MPI_Group, MPI_Win_get_group, w.win);
    CHECK(GET(int, MPI_Group_size, group) == size && GET(int, MPI_Group_rank, group) == rank);
    MPI_Group_free(&group);

    int key, deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win other = GET(MPI_Win, MPI_Win_create_dynamic, MPI_INFO_NULL, WORLD);
    MPI_Win_set_attr(w.win, key, &deletions);
    MPI_Win_set_attr(other, key, &deletions);
    CHECK(attribute(w.win, key) == &deletions);
    MPI_Win_delete_attr(w.win, key);
    MPI_Win_free_keyval(&key);
    MPI_Win_free(&other);
    CHECK_EQ(deletions, 2);
}

static MPI_Win blamed;
static int last_error;

static void note_error(MPI_Win *win, int *code, ...) { blamed = *win, last_error = *code; }

#define REFUSED(class, call) (blamed = MPI_WIN_NULL, CHECK_EQ(class_of(call), class), CHECK(blamed == w.win))

static void listen(struct window w) {
    MPI_Errhandler handler = GET(MPI_Errhandler, MPI_Win_create_errhandler, note_error);
    CHECK(GET(MPI_Errhandler, MPI_Win_get_errhandler, w.win) == MPI_ERRORS_ARE_FATAL);
    MPI_Win_set_errhandler(w.win, handler);
    MPI_Errhandler_free(&handler);
}

static int put_one(struct window w, int target) {
    static int one = 1;
    return MPI_Put(&one, 1, MPI_INT, AT(w, target, 0), 1, MPI_INT, w.win);
}

static void calls_must_suit_the_epoch(struct window w) {
    listen(w);
    MPI_Group self = group_of(rank);
    REFUSED(MPI_ERR_RMA_SYNC, put_one(w, right));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_unlock(right, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_flush(right, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_complete(w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_wait(w.win));

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_free(&w.win));
    if (size > 1) REFUSED(MPI_ERR_RMA_SYNC, put_one(w, rank));
    MPI_Win_unlock(right, w.win);
    REFUSED(MPI_ERR_RMA_SYNC, put_one(w, right));

    MPI_Win_post(self, 0, w.win);
    MPI_Win_start(self, 0, w.win);
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_post(self, 0, w.win));
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_start(self, 0, w.win));
    if (size > 1) REFUSED(MPI_ERR_RMA_SYNC, put_one(w, right));
    MPI_Win_complete(w.win);
    MPI_Win_wait(w.win);

    MPI_Win_fence(0, w.win);
    CHECK_EQ(put_one(w, right), MPI_SUCCESS);
    REFUSED(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    REFUSED(MPI_ERR_RMA_SYNC, put_one(w, right));
    MPI_Group_free(&self);
}

static void bad_arguments(struct window w) {
    listen(w);
    int x[2] = {0};
    REFUSED(MPI_ERR_LOCKTYPE, MPI_Win_lock(-7, 0, 0, w.win));
    REFUSED(MPI_ERR_ASSERT, MPI_Win_lock_all(MPI_MODE_NOPUT, w.win));
    if (w.flavour != DYNAMIC) REFUSED(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w.win, x, 4));
    if (w.flavour == DYNAMIC) REFUSED(MPI_ERR_RMA_ATTACH, MPI_Win_attach(w.win, (char *)w.base + 1, 4));
    if (w.flavour == DYNAMIC) REFUSED(MPI_ERR_BASE, MPI_Win_detach(w.win, x));
    MPI_Win_lock_all(0, w.win);
    REFUSED(MPI_ERR_RANK, MPI_Win_flush(size, w.win));
    REFUSED(MPI_ERR_RANK, MPI_Put(x, 1, MPI_INT, size, 0, 1, MPI_INT, w.win));
    REFUSED(MPI_ERR_COUNT, MPI_Put(x, -1, MPI_INT, AT(w, right, 0), -1, MPI_INT, w.win));
    REFUSED(MPI_ERR_BUFFER, MPI_Get(NULL, 1, MPI_INT, AT(w, right, 0), 1, MPI_INT, w.win));
    REFUSED(MPI_ERR_TRUNCATE, MPI_Put(x, 2, MPI_INT, AT(w, right, 0), 1, MPI_INT, w.win));
    REFUSED(MPI_ERR_TRUNCATE, MPI_Get(x, 1, MPI_INT, AT(w, right, 0), 2, MPI_INT, w.win));
    REFUSED(MPI_ERR_OP, MPI_Accumulate(x, 1, MPI_FLOAT, AT(w, right, 0), 1, MPI_FLOAT, MPI_BAND, w.win));
    REFUSED(MPI_ERR_OP, MPI_Accumulate(x, 1, MPI_INT, AT(w, right, 0), 1, MPI_INT, MPI_NO_OP, w.win));
    REFUSED(MPI_ERR_TYPE, MPI_Accumulate(x, 2, MPI_INT, AT(w, right, 0), 1, MPI_LONG, MPI_SUM, w.win));
    REFUSED(MPI_ERR_TYPE, MPI_Compare_and_swap(x, x, x + 1, MPI_FLOAT, AT(w, right, 0), w.win));
    if (w.flavour != DYNAMIC) REFUSED(MPI_ERR_DISP, MPI_Put(x, 1, MPI_INT, right, -1, 1, MPI_INT, w.win));
    REFUSED(MPI_ERR_RMA_RANGE, MPI_Get_c(x, 1L << 48, MPI_BYTE, AT(w, right, 0), 1L << 48, MPI_BYTE, w.win));
    MPI_Win_unlock_all(w.win);
    CHECK_EQ(MPI_Win_call_errhandler(w.win, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK_EQ(last_error, MPI_ERR_OTHER);
}

static void an_access_outside_names_the_call_the_target_and_the_range(struct window w) {
    listen(w);
    last_error = MPI_SUCCESS;
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
    MPI_Accumulate(INTS(1, 1), 2, MPI_INT, AT(w, right, 60), 2, MPI_INT, MPI_SUM, w.win);
    MPI_Win_unlock(right, w.win);
    CHECK_EQ(class_of(last_error), MPI_ERR_RMA_RANGE);
    char text[MPI_MAX_ERROR_STRING], range[200];
    GET(int, MPI_Error_string, last_error, text);
    long first = w.starts[right] + 60;
    sprintf(range,
            w.flavour == DYNAMIC ? "%#lx to %#lx are not all attached by rank %d"
                                 : "%ld to %ld are outside the window of rank %d",
            first, first + 7, right);
    CHECK(strstr(text, "MPI_Accumulate") && strstr(text, range));
    MPI_Barrier(WORLD);
    CHECK_EQ(((int *)w.base)[15], 0);
}

static void making_a_window_fails_on_every_rank(void) {
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Win win;
    void *base;
    CHECK_EQ(class_of(MPI_Win_create(&base, -1, 1, MPI_INFO_NULL, comm, &win)), MPI_ERR_SIZE);
    CHECK_EQ(class_of(MPI_Win_create(&base, 1, 0, MPI_INFO_NULL, comm, &win)), MPI_ERR_DISP);
    MPI_Aint bytes = rank == 0 ? INTPTR_MAX : 8;
    CHECK_EQ(class_of(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &base, &win)), MPI_ERR_NO_MEM);
    CHECK(win == MPI_WIN_NULL);
    MPI_Comm_free(&comm);
}

int main(void) {
    start();
    RUN(shared_memory_is_contiguous);
    RUN(a_created_window_shares_only_what_is_own);
    RUN(every_created_window_has_locks_of_its_own);
    RUN(hints_shape_memory_and_are_reported);
    RUN(making_a_window_fails_on_every_rank);
    RUN_ON_WINDOWS(names_groups_and_attributes, 64);
    RUN_ON_WINDOWS(calls_must_suit_the_epoch, 64);
    RUN_ON_WINDOWS(bad_arguments, 64);
    RUN_ON_WINDOWS(an_access_outside_names_the_call_the_target_and_the_range, 64);
    return finish();
}
