/* Attributes of communicators and datatypes, with callbacks that call MPI. */
#include "check.h"

enum { ABSENT = -1 };

#define VALUE(number) ((void *)(intptr_t)(number))
#define ATTRIBUTE(get, object, key) \
    ({ \
        void *value_; \
        GET(int, get, object, key, &value_) ? (intptr_t)value_ : ABSENT; \
    })

static int deleted[8], deletions;

static void check_deleted(const int *expected, int count) {
    CHECK_EQ(deletions, count);
    CHECK_INTS(deleted, expected, count);
    deletions = 0;
}

/* Adds the size of the communicator to the value, by way of a collective. */
static int copy_with_collective(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    CHECK(state == deleted);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, comm, key), (intptr_t)value);
    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
    *(void **)copy = VALUE((intptr_t)value + ranks);
    *keep = true;
    return MPI_SUCCESS;
}

static int record_deletion(MPI_Comm comm, int key, void *value, void *state) {
    MPI_Barrier(comm);
    deleted[deletions++] = (intptr_t)value;
    return MPI_SUCCESS;
}

static void life_cycle(void) {
    int counted, shared, private;
    MPI_Comm_create_keyval(copy_with_collective, record_deletion, &counted, deleted);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &shared, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &private, NULL);
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, comm, counted), ABSENT);
    MPI_Comm_set_attr(comm, counted, VALUE(5));
    MPI_Comm_set_attr(comm, counted, VALUE(10));
    check_deleted(INTS(5), 1);
    MPI_Comm_set_attr(comm, shared, VALUE(20));
    MPI_Comm_set_attr(comm, private, VALUE(30));

    MPI_Comm copy = GET(MPI_Comm, MPI_Comm_dup, comm), split = GET(MPI_Comm, MPI_Comm_split, comm, 0, 0);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, copy, counted), 10 + size);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, copy, shared), 20);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, copy, private), ABSENT);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, split, shared), ABSENT);
    MPI_Comm_free(&split);

    MPI_Comm_delete_attr(comm, counted);
    check_deleted(INTS(10), 1);
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, comm, counted), ABSENT);

    await(GET(MPI_Request, MPI_Comm_idup, comm, &split));
    CHECK_EQ(ATTRIBUTE(MPI_Comm_get_attr, split, shared), 20);
    MPI_Comm_free(&split);

    /* The callbacks of a freed key still serve the attributes that have it. */
    MPI_Comm_free_keyval(&counted);
    CHECK_EQ(counted, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    check_deleted(INTS(10 + size), 1);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state) {
    deleted[deletions++] = (intptr_t)value;
    return MPI_Comm_free_keyval(&key);
}

static void each_delete_callback_frees_the_key(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, free_own_key, &key, NULL);
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    MPI_Comm_set_attr(comm, key, VALUE(7));
    MPI_Comm copy = GET(MPI_Comm, MPI_Comm_dup, comm);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    check_deleted(INTS(7, 7), 2);
}

/* Libraries keep a private communicator in an attribute of the user's. */
static int copy_private(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    *(MPI_Comm **)copy = zeroed(1, sizeof(MPI_Comm));
    *keep = true;
    return MPI_Comm_dup(*(MPI_Comm *)value, *(MPI_Comm **)copy);
}

static int free_private(MPI_Comm comm, int key, void *value, void *state) {
    deleted[deletions++] = GET(int, MPI_Comm_size, *(MPI_Comm *)value);
    return MPI_Comm_free(value);
}

static void callbacks_make_and_free_communicators(void) {
    int key;
    MPI_Comm_create_keyval(copy_private, free_private, &key, NULL);
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD), private = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    MPI_Comm_set_attr(comm, key, &private);
    MPI_Comm copy = GET(MPI_Comm, MPI_Comm_dup, comm);
    MPI_Comm_free(&comm);
    CHECK(private == MPI_COMM_NULL);
    MPI_Comm_free(&copy);
    check_deleted(INTS(size, size), 2);
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    return MPI_ERR_OTHER;
}
static int refuse_deletion(MPI_Comm comm, int key, void *value, void *state) { return MPI_ERR_OTHER; }

static void failing_callback_fails_the_call(void) {
    int key;
    MPI_Comm_create_keyval(refuse_copy, refuse_deletion, &key, NULL);
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, MPI_COMM_WORLD), copy;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_attr(comm, key, NULL);
    CHECK(MPI_Comm_dup(comm, &copy) != MPI_SUCCESS);
    MPI_Request request;
    CHECK(MPI_Comm_idup(comm, &copy, &request) != MPI_SUCCESS);
    CHECK(copy == MPI_COMM_NULL && request == MPI_REQUEST_NULL);
    MPI_Barrier(comm);
    CHECK(MPI_Comm_delete_attr(comm, key) != MPI_SUCCESS);
}

static int record_type_deletion(MPI_Datatype type, int key, void *value, void *state) {
    deleted[deletions++] = (intptr_t)value + GET(int, MPI_Type_size, type);
    return MPI_SUCCESS;
}

static void on_datatypes(void) {
    int key;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, record_type_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, VALUE(100));
    MPI_Datatype copy = GET(MPI_Datatype, MPI_Type_dup, MPI_INT);
    CHECK_EQ(ATTRIBUTE(MPI_Type_get_attr, copy, key), 100);
    MPI_Type_set_attr(copy, key, VALUE(200));
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, key);
    CHECK_EQ(ATTRIBUTE(MPI_Type_get_attr, MPI_INT, key), ABSENT);
    MPI_Type_free_keyval(&key);
    check_deleted(INTS(104, 204, 104), 3);
}

static int predefined(int key) {
    int *value;
    CHECK(GET(int, MPI_Comm_get_attr, WORLD, key, &value));
    return *value;
}

static void predefined_attributes(void) {
    CHECK(predefined(MPI_TAG_UB) >= 32767);
    CHECK_EQ(predefined(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(predefined(MPI_WTIME_IS_GLOBAL) & ~1, 0);
    CHECK(predefined(MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    return record_deletion(WORLD, key, value, state);
}

int main(void) {
    start();
    RUN(life_cycle);
    RUN(each_delete_callback_frees_the_key);
    RUN(callbacks_make_and_free_communicators);
    RUN(failing_callback_fails_the_call);
    RUN(on_datatypes);
    RUN(predefined_attributes);

    describe("MPI_Finalize deletes the attributes of MPI_COMM_SELF, last set first, then of datatypes");
    int keys[3];
    EACH(key, keys) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, key, NULL);
    for (int i = 0; i < 3; i++) MPI_Comm_set_attr(MPI_COMM_SELF, keys[(i + 1) % 3], VALUE(i));
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, record_type_deletion, keys, NULL);
    MPI_Type_set_attr(MPI_INT, *keys, VALUE(100));
    MPI_Type_set_attr(GET(MPI_Datatype, MPI_Type_create_f90_integer, 9), *keys, VALUE(200));
    finish();
    check_deleted(INTS(2, 1, 0, 104, 204), 5);
}
