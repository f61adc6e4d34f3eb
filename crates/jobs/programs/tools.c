/* The tool interface: control variables, performance variables, categories and events. */
#include "check.h"

typedef unsigned long long Value;
enum { SOURCE, TAG, BYTES };

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name) {
    MPI_T_cvar_handle handle;
    CHECK_EQ(GET(int, MPI_T_cvar_handle_alloc, GET(int, MPI_T_cvar_get_index, name), NULL, &handle), 1);
    return handle;
}

static MPI_T_pvar_handle gauge(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index = GET(int, MPI_T_pvar_get_index, name, class);
    CHECK_EQ(GET(int, MPI_T_pvar_handle_alloc, session, index, NULL, &handle), 1);
    return handle;
}

static Value value_of(MPI_T_pvar_handle handle) { return GET(Value, MPI_T_pvar_read, session, handle); }

/* Has `count` messages of 100 bytes from the left wait for their receives. */
static void arrive_early(int count) {
    static char bytes[100];
    MPI_Barrier(WORLD);
    for (int i = 0; i < count; i++) MPI_Send(bytes, sizeof bytes, MPI_BYTE, right, i == count - 1, WORLD);
    MPI_Probe(left, 1, WORLD, MPI_STATUS_IGNORE);
}

static void receive(int count) {
    char bytes[100];
    while (count--) MPI_Recv(bytes, sizeof bytes, MPI_BYTE, left, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void settings_are_written_before_init(void) {
    MPI_T_cvar_handle limit = control("CANDOR_EAGER_LIMIT");
    CHECK_EQ(GET(int, MPI_T_cvar_read, limit), 256 * KIB);
    CHECK_EQ(MPI_T_cvar_write(limit, INTS(-1)), MPI_T_ERR_INVALID);
    CHECK_EQ(MPI_T_cvar_write(limit, INTS(200 * KIB)), MPI_SUCCESS);
    CHECK_EQ(GET(int, MPI_T_cvar_read, limit), 200 * KIB);
    CHECK_EQ(GET(Value, MPI_T_cvar_read, control("CANDOR_UNEXPECTED_LIMIT")), 64 * MIB);

    MPI_T_enum choices;
    MPI_Datatype type;
    int index = GET(int, MPI_T_cvar_get_index, "CANDOR_ALGORITHMS"), length = 0, value;
    MPI_T_cvar_get_info(index, NULL, &length, NULL, &type, &choices, NULL, NULL, NULL, NULL);
    CHECK(length == sizeof "CANDOR_ALGORITHMS" && type == MPI_INT);
    char word[4];
    MPI_T_enum_get_item(choices, 2, &value, word, INTS(sizeof word));
    CHECK(strcmp(word, "lon") == 0);
    CHECK_EQ(MPI_T_enum_get_item(choices, 3, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_cvar_write(control("CANDOR_ALGORITHMS"), &value), MPI_SUCCESS);
}

static void written_settings_take_effect(void) {
    CHECK_EQ(GET(int, MPI_T_cvar_read, control("CANDOR_ALGORITHMS")), 2);
    CHECK_EQ(MPI_T_cvar_write(control("CANDOR_EAGER_LIMIT"), INTS(1)), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_pvar_handle announced = gauge("rendezvous_send", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_start(session, announced);
    char *out = zeroed(300, KIB), *in = zeroed(300, KIB);
    for (int i = 0; i < 2; i++) {
        int bytes = (i ? 240 : 150) * KIB;
        MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value_of(announced), i);
    }
}

static void counters_count_while_started(void) {
    MPI_T_pvar_handle sends = gauge("whole_send", MPI_T_PVAR_CLASS_COUNTER);
    for (int round = 0; round < 3; round++) {
        if (round == 1) MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
        MPI_Sendrecv_replace(INTS(0), 1, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_T_pvar_stop(session, sends);
    }
    CHECK_EQ(GET(Value, MPI_T_pvar_readreset, session, sends), 1);
    CHECK_EQ(value_of(sends), 0);
    MPI_T_pvar_write(session, sends, &(Value){7});
    CHECK_EQ(value_of(sends), 7);

    MPI_T_pvar_session other;
    MPI_T_pvar_session_create(&other);
    MPI_T_pvar_session freed = other;
    CHECK_EQ(MPI_T_pvar_reset(other, sends), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_session_free(&other);
    CHECK(other == MPI_T_PVAR_SESSION_NULL);
    CHECK_EQ(MPI_T_pvar_reset(freed, sends), MPI_T_ERR_INVALID_SESSION);
}

static void queues_have_lengths(void) {
    MPI_T_pvar_handle posted = gauge("posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL),
                      unexpected = gauge("unexpected_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    CHECK_EQ(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    arrive_early(20);
    /* A rank that is ahead may have sent its part of the next barrier. */
    CHECK(value_of(unexpected) >= 20 && value_of(unexpected) < 20 + size);
    MPI_Request request = GET(MPI_Request, MPI_Irecv, NULL, 0, MPI_INT, left, 99, WORLD);
    CHECK_EQ(value_of(posted), 1);
    MPI_Cancel(&request);
    await(request);
    CHECK_EQ(value_of(posted), 0);
    receive(20);
}

static void every_variable_is_in_one_category(void) {
    int categories, controls, gauges, members[3];
    MPI_T_category_get_num(&categories);
    MPI_T_cvar_get_num(&controls);
    MPI_T_pvar_get_num(&gauges);
    for (int index = 0; index < categories; index++) {
        MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &members[0], &members[1], &members[2]);
        controls -= members[0];
        gauges -= members[1];
    }
    CHECK(controls == 0 && gauges == 0);
    int indices[] = {-1, -1, -1};
    MPI_T_category_get_cvars(GET(int, MPI_T_category_get_index, "settings"), 2, indices);
    CHECK_INTS(indices, INTS(0, 1, -1), 3);
}

static struct Log {
    MPI_Count seen, dropped, last_time, last_tag;
    bool is_freed;
} events;

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety,
                     void *data) {
    struct Log *log = data;
    MPI_Count elements[3], time = GET(MPI_Count, MPI_T_event_get_timestamp, event);
    MPI_T_event_copy(event, elements);
    CHECK(elements[SOURCE] == left && elements[BYTES] == 100 && time >= log->last_time);
    CHECK_EQ(GET(int, MPI_Comm_rank, WORLD), rank);
    *log = (struct Log){log->seen + 1, log->dropped, time, GET(MPI_Count, MPI_T_event_read, event, TAG)};
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *data) {
    ((struct Log *)data)->dropped += count;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) {
    ((struct Log *)data)->is_freed = true;
}

static MPI_T_event_registration subscribe(void) {
    int index = GET(int, MPI_T_event_get_index, "unexpected_message");
    MPI_T_event_registration registration =
        GET(MPI_T_event_registration, MPI_T_event_handle_alloc, index, NULL, MPI_INFO_NULL);
    events = (struct Log){.last_time = GET(MPI_Count, MPI_T_source_get_timestamp, 0)};
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &events, on_event);
    MPI_T_event_set_dropped_handler(registration, on_dropped);
    return registration;
}

static void a_test_hands_events_over(MPI_T_event_registration registration) {
    arrive_early(3);
    GET(MPI_Status, MPI_Iprobe, left, 99, WORLD, INTS(0));
    CHECK(events.seen == 3 && events.last_tag == 1);
    receive(3);
    MPI_T_event_handle_free(registration, &events, on_free);
    CHECK(events.is_freed);
    CHECK_EQ(MPI_T_event_set_dropped_handler(registration, NULL), MPI_T_ERR_INVALID_HANDLE);
}

static void no_event_is_lost_in_silence(void) {
    MPI_T_event_registration registration = subscribe();
    arrive_early(50000);
    MPI_T_event_handle_free(registration, NULL, NULL);
    CHECK_EQ(events.seen + events.dropped, 50000);
    receive(50000);
}

int main(void) {
    CHECK_EQ(MPI_T_cvar_get_num(INTS(0)), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQ(GET(int, MPI_T_init_thread, MPI_THREAD_MULTIPLE), MPI_THREAD_MULTIPLE);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle lifelong = gauge("whole_send", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_start(session, lifelong);
    MPI_T_event_registration early = subscribe();
    settings_are_written_before_init();
    start();
    a_test_hands_events_over(early);
    MPI_Barrier(WORLD);
    RUN(written_settings_take_effect);
    RUN(counters_count_while_started);
    RUN(queues_have_lengths);
    RUN(every_variable_is_in_one_category);
    RUN(no_event_is_lost_in_silence);
    finish();
    CHECK(value_of(lifelong) > 1000);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}
