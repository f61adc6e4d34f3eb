/* Error handlers, and the program's own error codes. */
#include "check.h"

static int calls, last_code;
static MPI_Comm last_comm;

/* Calls MPI, as a handler may. */
static void record(MPI_Comm *comm, int *code, ...) {
    int value = 3;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    calls++;
    last_comm = *comm;
    last_code = *code;
}

static void check_recorded(MPI_Comm comm, int class) {
    CHECK_EQ(calls--, 1);
    CHECK(last_comm == comm);
    CHECK_EQ(class_of(last_code), class);
}

static void check_handler(MPI_Comm comm, MPI_Errhandler expected) {
    MPI_Errhandler handler = GET(MPI_Errhandler, MPI_Comm_get_errhandler, comm);
    CHECK(handler == expected);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
}

static void handler_is_inherited_and_outlives_its_handle(void) {
    check_handler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler handler = GET(MPI_Errhandler, MPI_Comm_create_errhandler, record);
    MPI_Comm parent = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    MPI_Comm_set_errhandler(parent, handler);
    check_handler(parent, handler);
    MPI_Errhandler_free(&handler);

    MPI_Comm children[] = {GET(MPI_Comm, MPI_Comm_dup, parent), GET(MPI_Comm, MPI_Comm_split, parent, 0, 0),
                           GET(MPI_Comm, MPI_Cart_create, parent, 1, &size, INTS(true), false)};
    MPI_Comm_free(&parent);
    EACH(child, children) {
        int code = MPI_Send(NULL, 0, MPI_INT, size, 0, *child);
        CHECK_EQ(code, last_code);
        check_recorded(*child, MPI_ERR_RANK);
        CHECK_EQ(MPI_Comm_call_errhandler(*child, MPI_ERR_OTHER), MPI_SUCCESS);
        check_recorded(*child, MPI_ERR_OTHER);

        /* A request's error goes to the handler of its own communicator. */
        int room;
        MPI_Request request = GET(MPI_Request, MPI_Irecv, &room, 1, MPI_INT, left, 0, *child);
        MPI_Send(INTS(1, 2), 2, MPI_INT, right, 0, *child);
        await(request);
        check_recorded(*child, MPI_ERR_TRUNCATE);
        MPI_Comm_free(child);
    }
}

static void error_without_a_communicator_goes_to_self(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, GET(MPI_Errhandler, MPI_Comm_create_errhandler, record));
    MPI_Datatype type;
    MPI_Type_contiguous(-1, MPI_INT, &type);
    check_recorded(MPI_COMM_SELF, MPI_ERR_COUNT);
}

static void classes_have_descriptions(void) {
    static const int classes[] = {MPI_SUCCESS, MPI_ERR_BUFFER, MPI_ERR_TRUNCATE, MPI_ERR_IN_STATUS,
                                  MPI_ERR_UNSUPPORTED_OPERATION};
    char text[MPI_MAX_ERROR_STRING];
    EACH(class, classes) {
        CHECK_EQ(class_of(*class), *class);
        int length = GET(int, MPI_Error_string, *class, text);
        CHECK(length > 0 && length == strlen(text));
    }
}

static void programs_add_their_own_codes(void) {
    int class, *last;
    MPI_Add_error_class(&class);
    int code = GET(int, MPI_Add_error_code, class);
    CHECK(class > MPI_ERR_LASTCODE && code != class);
    CHECK_EQ(class_of(class), class);
    CHECK_EQ(class_of(code), class);
    CHECK(GET(int, MPI_Comm_get_attr, WORLD, MPI_LASTUSEDCODE, &last) && *last >= class);

    char text[MPI_MAX_ERROR_STRING];
    CHECK_EQ(GET(int, MPI_Error_string, code, text), 0);
    MPI_Add_error_string(code, "the mesh is 100% tangled");
    MPI_Error_string(code, text, INTS(0));
    CHECK(strcmp(text, "the mesh is 100% tangled") == 0);
}

int main(void) {
    start();
    RUN(handler_is_inherited_and_outlives_its_handle);
    RUN(error_without_a_communicator_goes_to_self);
    RUN(classes_have_descriptions);
    RUN(programs_add_their_own_codes);
    return finish();
}
