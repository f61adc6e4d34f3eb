/* Very many of the objects that a process has by itself. */
#include "volume.h"

static int count_deletion(MPI_Comm comm, int keyval, void *value, void *state) {
    (void)comm, (void)keyval, (void)value;
    ++*(int *)state;
    return MPI_SUCCESS;
}

static void attributes_of_one_object(void) {
    int *keyvals = zeroed(n, sizeof *keyvals), deleted = 0, found, *value;
    MPI_Comm original = GET(MPI_Comm, MPI_Comm_dup, MPI_COMM_SELF);
    UP(i) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &keyvals[i], &deleted);
    UP(i) MPI_Comm_set_attr(original, keyvals[i], &out[i]);
    MPI_Comm copy = GET(MPI_Comm, MPI_Comm_dup, original);
    SCATTERED(i) {
        MPI_Comm_get_attr(copy, keyvals[i], &value, &found);
        CHECK(found && *value == i);
        MPI_Comm_delete_attr(copy, keyvals[i]);
        MPI_Comm_free_keyval(&keyvals[i]);
    }
    MPI_Comm_free(&copy);
    MPI_Comm_free(&original);
    CHECK_EQ(deleted, 2 * n);
    free(keyvals);
}

static void datatypes_with_attributes(void) {
    MPI_Datatype *types = zeroed(n, sizeof *types);
    int keyval, found, *value;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &keyval, NULL);
    UP(i) MPI_Type_contiguous(i, MPI_INT, &types[i]), MPI_Type_set_attr(types[i], keyval, &out[i]);
    SCATTERED(i) {
        MPI_Type_get_attr(types[i], keyval, &value, &found);
        CHECK(found && *value == i);
        MPI_Type_free(&types[i]);
    }
    MPI_Type_free_keyval(&keyval);
    free(types);
}

static void add(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)into)[i] += ((int *)from)[i];
}

/* A program's operation is given the datatype's handle, which must outlive its freeing. */
static void datatypes_freed_in_use(void) {
    int count = n / 4;
    MPI_Op op = GET(MPI_Op, MPI_Op_create, add, true);
    for (int i = 0; i < count; i++) {
        MPI_Datatype type = committed(GET(MPI_Datatype, MPI_Type_dup, MPI_INT));
        MPI_Allreduce_init(&out[i], &in[i], 1, type, op, MPI_COMM_SELF, MPI_INFO_NULL, &requests[i]);
        MPI_Type_free(&type);
    }
    MPI_Startall(count, requests);
    wait_for(count);
    CHECK_INTS(in, out, count);
    for (int i = 0; i < count; i++) MPI_Request_free(&requests[i]);
    MPI_Op_free(&op);
}

static const char *digits(int number) {
    static char text[16];
    sprintf(text, "%d", number);
    return text;
}

static void info_keys(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    char key[MPI_MAX_INFO_KEY + 1], value[16];
    UP(i) MPI_Info_set(info, digits(i), digits(i));
    MPI_Info copy = GET(MPI_Info, MPI_Info_dup, info);
    UP(i) MPI_Info_get_nthkey(copy, i, key), CHECK_EQ(atoi(key), i);
    SCATTERED(i) {
        CHECK(GET(int, MPI_Info_get_string, copy, digits(i), INTS(sizeof value), value) && atoi(value) == i);
        MPI_Info_delete(copy, digits(i));
    }
    UP(i) MPI_Info_get_nthkey(info, 0, key), MPI_Info_delete(info, key);
    CHECK_EQ(GET(int, MPI_Info_get_nkeys, info) + GET(int, MPI_Info_get_nkeys, copy), 0);
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
}

static void groups(void) {
    MPI_Group *all = zeroed(n, sizeof *all), world = GET(MPI_Group, MPI_Comm_group, WORLD);
    UP(i) MPI_Group_incl(world, 1, &rank, &all[i]);
    SCATTERED(i) CHECK_EQ(GET(int, MPI_Group_rank, all[i]), 0), MPI_Group_free(&all[i]);
    MPI_Group_free(&world);
    free(all);
}

/* Every other region has no bytes. */
static void attached_memory(void) {
    MPI_Win win = GET(MPI_Win, MPI_Win_create_dynamic, MPI_INFO_NULL, MPI_COMM_SELF);
    UP(i) MPI_Win_attach(win, &out[i], i % 2 * sizeof *out);
    MPI_Win_lock_all(0, win);
    for (int i = 1; i < n; i += 2) MPI_Get(&in[i], 1, MPI_INT, 0, (MPI_Aint)&out[i], 1, MPI_INT, win);
    MPI_Win_unlock_all(win);
    for (int i = 1; i < n; i += 2) CHECK_EQ(in[i], i);
    SCATTERED(i) MPI_Win_detach(win, &out[i]);
    MPI_Win_free(&win);
}

static void allocations(void) {
    int **blocks = zeroed(n, sizeof *blocks);
    UP(i) MPI_Alloc_mem(sizeof(int), MPI_INFO_NULL, &blocks[i]), *blocks[i] = i;
    SCATTERED(i) CHECK_EQ(*blocks[i], i), MPI_Free_mem(blocks[i]);
    free(blocks);
}

static void error_codes(void) {
    int *classes = zeroed(n, sizeof *classes), *codes = zeroed(n, sizeof *codes), *last, found;
    UP(i) MPI_Add_error_class(&classes[i]);
    UP(i) {
        MPI_Add_error_code(classes[i], &codes[i]);
        MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
        CHECK_EQ(*last, classes[n - 1]);
    }
    SCATTERED(i) {
        CHECK_EQ(class_of(codes[i]), classes[i]);
        MPI_Remove_error_code(codes[i]);
        MPI_Remove_error_class(classes[i]);
    }
    free(classes), free(codes);
}

static int query(void *state, MPI_Status *status) { return (void)state, MPI_Status_set_cancelled(status, false); }

static int note_freeing(void *state) { return in[*(int *)state] = *(int *)state, MPI_SUCCESS; }

static int cancel(void *state, int is_complete) { return (void)state, (void)is_complete, MPI_SUCCESS; }

static void generalized_requests(void) {
    UP(i) MPI_Grequest_start(query, note_freeing, cancel, &out[i], &requests[i]);
    SCATTERED(i) MPI_Grequest_complete(requests[i]), await(requests[i]);
    check_arrivals();
}

static void disconnected_communicators(void) {
    int count = n / 4;
    MPI_Comm *comms = zeroed(count, sizeof *comms);
    UP(i) MPI_Recv_init(&in[i], 1, MPI_INT, rank, 0, WORLD, &requests[i]);
    for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
    for (int i = 0; i < count; i++) MPI_Comm_disconnect(&comms[i]), CHECK(comms[i] == MPI_COMM_NULL);
    UP(i) MPI_Request_free(&requests[i]);
    free(comms);
}

int main(int argc, char **argv) {
    const struct volume_case cases[] = {
        CASE(attributes_of_one_object),
        CASE(datatypes_with_attributes),
        CASE(datatypes_freed_in_use),
        CASE(info_keys),
        CASE(groups),
        CASE(attached_memory),
        CASE(allocations),
        CASE(error_codes),
        CASE(generalized_requests),
        CASE(disconnected_communicators),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
