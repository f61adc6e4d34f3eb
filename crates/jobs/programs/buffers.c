/* Buffers of communicators, sessions and the process. Long messages stay in them until they are received. */
#include "check.h"

enum { LONG = 4 * MIB, ROOM = LONG + MPI_BSEND_OVERHEAD };
static char data[LONG], rooms[3][ROOM];

static int bsend(MPI_Comm comm, int tag) { return class_of(MPI_Bsend(data, LONG, MPI_BYTE, rank, tag, comm)); }
static void receive(MPI_Comm comm, int tag) { MPI_Recv(data, LONG, MPI_BYTE, rank, tag, comm, MPI_STATUS_IGNORE); }

static bool is_done(MPI_Request *request) {
    int done;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

static void the_nearest_buffer_is_used_and_no_other(void) {
    MPI_Session session = GET(MPI_Session, MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Group group = GET(MPI_Group, MPI_Group_from_session_pset, session, "mpi://WORLD");
    MPI_Comm own = GET(MPI_Comm, MPI_Comm_create_from_group, group, "", MPI_INFO_NULL, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(own, rooms[0], ROOM);
    MPI_Session_attach_buffer(session, rooms[1], ROOM);
    MPI_Buffer_attach(rooms[2], ROOM);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm comms[] = {own, GET(MPI_Comm, MPI_Comm_dup, own), WORLD};
    EACH(comm, comms) CHECK_EQ(bsend(*comm, 0), MPI_SUCCESS), CHECK_EQ(bsend(*comm, 0), MPI_ERR_BUFFER);
    EACH(comm, comms) receive(*comm, 0);
    void *address;
    CHECK(GET(int, MPI_Comm_detach_buffer, own, &address) == ROOM && address == rooms[0]);
    CHECK(GET(int, MPI_Session_detach_buffer, session, &address) == ROOM && address == rooms[1]);
    CHECK(GET(int, MPI_Buffer_detach, &address) == ROOM && address == rooms[2]);
    MPI_Session_finalize(&session);
}

static void a_flush_waits_only_for_earlier_sends(void) {
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    CHECK(!bsend(WORLD, 0) && !bsend(WORLD, 1));
    MPI_Request flush = GET(MPI_Request, MPI_Comm_iflush_buffer, WORLD);
    CHECK(!bsend(WORLD, 2));
    receive(WORLD, 1);
    CHECK(!is_done(&flush));
    receive(WORLD, 0);
    await(flush);
    receive(WORLD, 2);
    MPI_Comm_flush_buffer(WORLD);
    void *address;
    CHECK(GET(int, MPI_Comm_detach_buffer, WORLD, &address) == 0 && address == MPI_BUFFER_AUTOMATIC);
}

int main(void) {
    start();
    RUN(the_nearest_buffer_is_used_and_no_other);
    RUN(a_flush_waits_only_for_earlier_sends);
    return finish();
}
