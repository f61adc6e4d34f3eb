/* Sessions, alone, around MPI_Init ("around") or outliving it ("after"), and again after the last has ended. */
#include <unistd.h>

#include "check.h"

static MPI_Session open_session(void) {
    return GET(MPI_Session, MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
}

static MPI_Comm comm_of(MPI_Group group) {
    return GET(MPI_Comm, MPI_Comm_create_from_group, group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
}

static MPI_Group everyone(MPI_Session session) {
    MPI_Group group = GET(MPI_Group, MPI_Group_from_session_pset, session, "mpi://WORLD");
    MPI_Group_rank(group, &rank);
    MPI_Group_size(group, &size);
    return group;
}

static void one_tag_makes_many_communicators(void) {
    MPI_Session session = open_session();
    MPI_Group group = everyone(session);
    MPI_Comm comms[20];
    EACH(comm, comms) *comm = comm_of(group);
    for (int i = 0; i < LENGTH(comms); i++) MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    for (int i = LENGTH(comms) - 1, value; i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
        MPI_Comm_free(&comms[i]);
    }
    CHECK(comm_of(MPI_GROUP_EMPTY) == MPI_COMM_NULL);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

static void two_groups_make_an_intercommunicator(void) {
    MPI_Session session = open_session();
    MPI_Group all = everyone(session), first = GET(MPI_Group, MPI_Group_incl, all, 1, INTS(0));
    MPI_Group rest = GET(MPI_Group, MPI_Group_difference, all, first);
    if (size > 1) {
        MPI_Comm inter = GET(MPI_Comm, MPI_Intercomm_create_from_groups, rank ? rest : first, rank ? size - 2 : 0,
                             rank ? first : rest, rank ? 0 : size - 2, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_Comm merged = GET(MPI_Comm, MPI_Intercomm_merge, inter, rank > 0);
        CHECK_EQ(GET(int, MPI_Comm_remote_size, inter), rank ? 1 : size - 1);
        CHECK_EQ(GET(int, MPI_Comm_rank, merged), rank);
        MPI_Comm_free(&merged);
        MPI_Comm_free(&inter);
    }
    MPI_Session_finalize(&session);
}

static void a_forgotten_send_outlives_its_session(void) {
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(everyone(session));
    char *bytes = rank == 0 ? filled(MIB, 1) : zeroed(MIB, 1);
    if (rank == 0 && size > 1) {
        MPI_Request send = GET(MPI_Request, MPI_Isend, bytes, MIB, MPI_BYTE, 1, 0, comm);
        MPI_Request_free(&send);
    } else if (rank == 1) {
        usleep(30000);
        MPI_Recv(bytes, MIB, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_FILLED(bytes, MIB, 1);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static MPI_Session blamed;
static void note(MPI_Session *session, int *code, ...) {
    CHECK_EQ(class_of(*code), MPI_ERR_ARG);
    blamed = *session;
}

static void a_session_answers_for_itself(void) {
    MPI_Errhandler handler = GET(MPI_Errhandler, MPI_Session_create_errhandler, note);
    MPI_Info asked;
    MPI_Info_create(&asked);
    MPI_Info_set(asked, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session session = GET(MPI_Session, MPI_Session_init, asked, handler);
    char text[40];
    CHECK(GET(int, MPI_Info_get_string, GET(MPI_Info, MPI_Session_get_info, session), "thread_level", INTS(40), text));
    CHECK(!strcmp(text, "MPI_THREAD_FUNNELED"));
    CHECK_EQ(GET(int, MPI_Session_get_num_psets, session, MPI_INFO_NULL), 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, INTS(40), text);
    CHECK(GET(int, MPI_Info_get_string, GET(MPI_Info, MPI_Session_get_pset_info, session, text), "mpi_size", INTS(40), text));
    CHECK(!strcmp(text, "1"));
    CHECK(MPI_Group_from_session_pset(session, "nothing", &(MPI_Group){0}) && blamed == session);
    MPI_Session_finalize(&session);
    MPI_Info_set(asked, "thread_level", "many");
    CHECK(MPI_Session_init(asked, handler, &session) && blamed == MPI_SESSION_NULL);
}

int main(int argc, char **argv) {
    bool world = argc > 1, around = world && !strcmp(argv[1], "around");
    MPI_Session outer = around ? open_session() : MPI_SESSION_NULL;
    if (world) start();
    one_tag_makes_many_communicators();
    two_groups_make_an_intercommunicator();
    if (world) MPI_Finalize();
    a_session_answers_for_itself();
    if (around) MPI_Session_finalize(&outer);
    a_forgotten_send_outlives_its_session();
    int initialized;
    MPI_Initialized(&initialized);
    CHECK_EQ(initialized, world);
    printf("rank %d passed\n", rank);
}
