/* Mixes every kind of operation, from several threads, among signals, pauses and forks, and checks every byte.
 *
 * usage: stress SEED STEPS THREADS
 *
 * Thread N of every rank draws the same operations, on objects of its own. How to send, lay out and complete each is
 * drawn by each rank for itself.
 */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PENDING = 24, MOST_THREADS = 8, LONGEST = 18, WINDOW_WORDS = 1 << 15, GAP = 0x5a5a5a5a };

/* Words that an operation reads or writes, and what they must be once it is complete. */
typedef struct {
    uint32_t *words, *wanted;
    size_t span;
    int stride, count;
    MPI_Datatype type;
    MPI_Request request;
} Buffer;

static __thread struct {
    uint32_t common, own, step;
    MPI_Comm comm;
    int rank, size;
    MPI_Win windows[2];
    uint32_t *exposed[2];
    MPI_File file;
    Buffer pending[PENDING];
} me;

static int seed, steps;

static uint32_t draw(uint32_t *state, uint32_t bound) { return (noise(seed, (*state)++) >> 8) % bound; }
static int all_draw(int bound) { return draw(&me.common, bound); }
static int one_draws(int bound) { return draw(&me.own, bound); }

/* Lengths of every magnitude, and often next to a power of two, where the thresholds lie. */
static int draw_length(int bits) {
    int power = 1 << all_draw(1 + all_draw(bits + 1));
    return all_draw(2) ? power - 1 + all_draw(3) : all_draw(power);
}

/* What `source` contributes at `index`. */
static uint32_t datum(int source, size_t index) { return noise(me.step * 1024 + source, index); }

static uint32_t sum(int sources, size_t index) {
    uint32_t total = 0;
    for (int source = 0; source < sources; source++) total += datum(source, index);
    return total;
}

/* Room for `blocks` times `length` words, of which `count` elements of `type` are one block. */
static Buffer room(int blocks, int length, bool may_have_gaps) {
    Buffer buffer = {.stride = 1, .count = length, .type = MPI_UINT32_T, .request = MPI_REQUEST_NULL};
    if (may_have_gaps && one_draws(3) == 0) {
        buffer.stride = 2 + one_draws(2);
        buffer.type = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_UINT32_T, 0, 4 * buffer.stride));
    }
    buffer.span = (size_t)blocks * length * buffer.stride + 1;
    buffer.words = zeroed(2 * buffer.span, 4);
    buffer.wanted = buffer.words + buffer.span;
    for (size_t i = 0; i < 2 * buffer.span; i++) buffer.words[i] = GAP;
    return buffer;
}

#define EXPECT(buffer, length, value) \
    for (size_t i = 0; i < (size_t)(length); i++) (buffer).wanted[i * (buffer).stride] = (value)
#define DATA(buffer) (buffer).words, (buffer).count, (buffer).type

static Buffer contribution(int blocks, int length, bool may_have_gaps) {
    Buffer buffer = room(blocks, length, may_have_gaps);
    EXPECT(buffer, blocks * length, datum(me.rank, i));
    memcpy(buffer.words, buffer.wanted, 4 * buffer.span);
    return buffer;
}

static void settle(Buffer buffer) {
    for (int done = one_draws(2); !done;) MPI_Test(&buffer.request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&buffer.request, MPI_STATUS_IGNORE);
    if (buffer.request != MPI_REQUEST_NULL) MPI_Request_free(&buffer.request);
    if (!buffer.words) return;
    if (memcmp(buffer.words, buffer.wanted, 4 * buffer.span))
        CHECK_INTS((int *)buffer.words, (int *)buffer.wanted, buffer.span);
    if (buffer.stride > 1) MPI_Type_free(&buffer.type);
    /* The library must be done with it. */
    explicit_bzero(buffer.words, 4 * buffer.span);
    free(buffer.words);
}

/* Leaves an operation under way, in place of an earlier one. */
static void defer(Buffer buffer) {
    Buffer *place = &me.pending[one_draws(PENDING)];
    settle(*place);
    *place = buffer;
}

static void exchange(void) {
    int shift = all_draw(me.size), length = draw_length(LONGEST), tag = me.step % 30000;
    int to = (me.rank + shift) % me.size, from = (me.rank + me.size - shift) % me.size;
    Buffer out = contribution(1, length, true), in = room(1, length, true);
    EXPECT(in, length, datum(from, i));
    switch (one_draws(4)) {
    case 0: MPI_Issend(DATA(out), to, tag, me.comm, &out.request); break;
    case 1: MPI_Send_init(DATA(out), to, tag, me.comm, &out.request), MPI_Start(&out.request); break;
    case 2: MPI_Ibsend(DATA(out), to, tag, me.comm, &out.request); break;
    default: MPI_Isend(DATA(out), to, tag, me.comm, &out.request);
    }
    MPI_Message message;
    switch (one_draws(4)) {
    case 0: MPI_Recv(DATA(in), from, tag, me.comm, MPI_STATUS_IGNORE); break;
    case 1: MPI_Irecv(DATA(in), MPI_ANY_SOURCE, tag, me.comm, &in.request); break;
    case 2:
        MPI_Mprobe(from, tag, me.comm, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(DATA(in), &message, &in.request);
        break;
    default: MPI_Irecv(DATA(in), from, tag, me.comm, &in.request);
    }
    defer(out);
    defer(in);
}

static void partitioned_exchange(void) {
    enum { PARTS = 4 };
    int length = draw_length(LONGEST - 2), to = (me.rank + 1) % me.size, from = (me.rank + me.size - 1) % me.size;
    Buffer out = contribution(PARTS, length, true), in = room(PARTS, length, true);
    EXPECT(in, PARTS * length, datum(from, i));
    MPI_Psend_init(out.words, PARTS, length, out.type, to, 0, me.comm, MPI_INFO_NULL, &out.request);
    MPI_Precv_init(in.words, 2, 2 * length, in.type, from, 0, me.comm, MPI_INFO_NULL, &in.request);
    MPI_Startall(2, (MPI_Request[]){out.request, in.request});
    for (int first = one_draws(PARTS), part = 0; part < PARTS; part++) MPI_Pready((first + part) % PARTS, out.request);
    defer(out);
    defer(in);
}

/* Starts a collective in the form that all ranks draw. */
#define ANY_FORM(request, call, nonblocking_call, ...) \
    switch (all_draw(5)) { \
    case 0: call##_init(__VA_ARGS__, me.comm, MPI_INFO_NULL, request), MPI_Start(request); break; \
    case 1: \
    case 2: nonblocking_call(__VA_ARGS__, me.comm, request); break; \
    default: call(__VA_ARGS__, me.comm); \
    }

/* Leaves a collective under way until the next, with its send buffer. */
static void defer_collective(Buffer out, Buffer in) {
    static __thread Buffer last_out = {.request = MPI_REQUEST_NULL}, last_in = {.request = MPI_REQUEST_NULL};
    settle(last_in);
    settle(last_out);
    last_in = in, last_out = out;
}

static void copying_collective(void) {
    int length = draw_length(LONGEST - 2), root = all_draw(me.size);
    Buffer out = contribution(me.size, length, true), in = room(me.size, length, true);
    switch (all_draw(5)) {
    case 0:
        EXPECT(in, me.size * length, datum(i / length, i % length));
        ANY_FORM(&in.request, MPI_Allgather, MPI_Iallgather, DATA(out), DATA(in));
        break;
    case 1:
        EXPECT(in, me.size * length, datum(i / length, me.rank * length + i % length));
        ANY_FORM(&in.request, MPI_Alltoall, MPI_Ialltoall, DATA(out), DATA(in));
        break;
    case 2:
        EXPECT(in, me.rank == root ? me.size * length : 0, datum(i / length, i % length));
        ANY_FORM(&in.request, MPI_Gather, MPI_Igather, DATA(out), DATA(in), root);
        break;
    case 3:
        EXPECT(in, length, datum(root, me.rank * length + i));
        ANY_FORM(&in.request, MPI_Scatter, MPI_Iscatter, DATA(out), DATA(in), root);
        break;
    default:
        EXPECT(in, me.rank == root ? 0 : length, datum(root, i));
        ANY_FORM(&in.request, MPI_Bcast, MPI_Ibcast, DATA(me.rank == root ? out : in), root);
    }
    defer_collective(out, in);
}

static void reducing_collective(void) {
    int length = draw_length(LONGEST - 2), root = all_draw(me.size);
    Buffer out = contribution(me.size, length, false), in = room(1, length, false);
    switch (all_draw(5)) {
    case 0:
        EXPECT(in, me.rank == root ? length : 0, sum(me.size, i));
        ANY_FORM(&in.request, MPI_Reduce, MPI_Ireduce, out.words, DATA(in), MPI_SUM, root);
        break;
    case 1:
        EXPECT(in, length, sum(me.rank + 1, i));
        ANY_FORM(&in.request, MPI_Scan, MPI_Iscan, out.words, DATA(in), MPI_SUM);
        break;
    case 2:
        EXPECT(in, length, sum(me.size, me.rank * length + i));
        ANY_FORM(&in.request, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out.words, DATA(in), MPI_SUM);
        break;
    default:
        EXPECT(in, length, sum(me.size, i));
        ANY_FORM(&in.request, MPI_Allreduce, MPI_Iallreduce, out.words, DATA(in), MPI_SUM);
    }
    defer_collective(out, in);
}

/* Each rank puts to its right, then all add to one rank, from which all get. */
static void one_sided(void) {
    int which = all_draw(2), length = draw_length(14), target = all_draw(size);
    MPI_Win window = me.windows[which];
    Buffer out = contribution(1, length, true), in = room(1, length, true);
    MPI_Win_fence(0, window);
    MPI_Put(DATA(out), right, 0, length, MPI_UINT32_T, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; i < length; i++) CHECK_EQ(me.exposed[which][i], datum(left, i));
    MPI_Barrier(me.comm);
    MPI_Win_lock(one_draws(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Accumulate(DATA(out), target, 0, length, MPI_UINT32_T, MPI_SUM, window);
    MPI_Win_unlock(target, window);
    MPI_Barrier(me.comm);
    MPI_Win_lock_all(0, window);
    EXPECT(in, length, datum((target + size - 1) % size, i) + sum(size, i));
    MPI_Rget(DATA(in), target, 0, length, MPI_UINT32_T, window, &in.request);
    settle(in);
    MPI_Win_unlock_all(window);
    settle(out);
    MPI_Barrier(me.comm);
}

static void file_accesses(void) {
    int length = draw_length(14);
    Buffer out = contribution(1, length, true), in = room(1, length, true);
    MPI_File_iwrite_at_all(me.file, 4L * length * rank, DATA(out), &out.request);
    settle(out);
    MPI_Barrier(me.comm);
    EXPECT(in, length, datum(left, i));
    MPI_File_read_at_all(me.file, 4L * length * left, DATA(in), MPI_STATUS_IGNORE);
    settle(in);
    MPI_Barrier(me.comm);
}

static void (*const MESSAGES[])(void) = {exchange,           exchange,           exchange,
                                         exchange,           partitioned_exchange, copying_collective,
                                         copying_collective, reducing_collective, reducing_collective};

static void use(MPI_Comm comm) {
    me.comm = comm;
    MPI_Comm_rank(comm, &me.rank);
    MPI_Comm_size(comm, &me.size);
}

/* The part is freed while its operations are under way. */
static void in_a_part(void) {
    MPI_Comm whole = me.comm, part = GET(MPI_Comm, MPI_Comm_split, whole, rank % (1 + all_draw(2)), one_draws(9));
    use(part);
    for (int left_to_do = all_draw(40); left_to_do > 0; left_to_do--, me.step++) MESSAGES[all_draw(LENGTH(MESSAGES))]();
    MPI_Comm_free(&part);
    use(whole);
}

static void disturb(void) {
    if (one_draws(100) == 0) usleep(one_draws(5000));
    if (one_draws(1000) > 0) return;
    pid_t parent = getpid(), child = fork();
    if (child == 0) _exit(kill(parent, SIGSTOP) | usleep(20000) | kill(parent, SIGCONT));
    while (waitpid(child, NULL, 0) < 0) {}
}

static void *work(void *comm) {
    use(*(MPI_Comm *)comm);
    int number = MPI_Comm_c2f(me.comm);
    MPI_Bcast(&number, 1, MPI_INT, 0, me.comm);
    me.common = noise(seed, number), me.own = noise(me.common, rank);
    EACH(buffer, me.pending) buffer->request = MPI_REQUEST_NULL;
    MPI_Win_allocate(4 * WINDOW_WORDS, 4, MPI_INFO_NULL, me.comm, &me.exposed[0], &me.windows[0]);
    me.exposed[1] = zeroed(WINDOW_WORDS, 4);
    MPI_Win_create(me.exposed[1], 4 * WINDOW_WORDS, 4, MPI_INFO_NULL, me.comm, &me.windows[1]);
    char name[32];
    snprintf(name, sizeof name, "stress-%x", number);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(me.comm, name, mode, MPI_INFO_NULL, &me.file), MPI_SUCCESS);
    MPI_File_set_atomicity(me.file, true);
    for (; me.step < (uint32_t)steps; me.step++) {
        describe("seed %d, about step %u", seed, me.step);
        void (*const rare[])(void) = {one_sided, one_sided, file_accesses, in_a_part};
        all_draw(12) ? MESSAGES[all_draw(LENGTH(MESSAGES))]() : rare[all_draw(LENGTH(rare))]();
        disturb();
    }
    EACH(buffer, me.pending) settle(*buffer);
    defer_collective((Buffer){0}, (Buffer){0});
    MPI_File_close(&me.file);
    EACH(window, me.windows) MPI_Win_free(window);
    free(me.exposed[1]);
    MPI_Comm_free(comm);
    return NULL;
}

static void interrupt(int signal) { (void)signal; }

int main(int argc, char **argv) {
    CHECK_EQ(argc, 4);
    seed = atoi(argv[1]), steps = atoi(argv[2]);
    int count = atoi(argv[3]);
    CHECK(count >= 1 && count <= MOST_THREADS);
    /* Without SA_RESTART, so that system calls fail. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1700}, {0, 100}}, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    locate();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm comms[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    for (int thread = 0; thread < count; thread++) MPI_Comm_dup(WORLD, &comms[thread]);
    for (int thread = 1; thread < count; thread++) pthread_create(&threads[thread], NULL, work, &comms[thread]);
    work(&comms[0]);
    for (int thread = 1; thread < count; thread++) pthread_join(threads[thread], NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return finish();
}
