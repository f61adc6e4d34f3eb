/* The collectives that move data, in every form, between differing but matching datatypes. */
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

/* A way to hold ints in memory: int i lies at i * stride, and one item of the type has `per_item` of them. */
static struct layout {
    int stride, per_item;
    MPI_Datatype type;
} layouts[] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}};

static void create_layouts(void) {
    layouts[0].type = MPI_INT;
    layouts[1].type = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, 2 * sizeof(int)));
    layouts[2].type = committed(GET(MPI_Datatype, MPI_Type_contiguous, 2, MPI_INT));
    layouts[3].type = committed(GET(MPI_Datatype, MPI_Type_contiguous, 2, layouts[1].type));
}

enum shape { BROADCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL };
enum form { PLAIN, V, W };

static const struct collective {
    const char *name;
    enum shape shape;
    enum form form;
} collectives[] = {
    {"Bcast", BROADCAST, PLAIN},  {"Gather", GATHER, PLAIN},     {"Gatherv", GATHER, V},
    {"Scatter", SCATTER, PLAIN},  {"Scatterv", SCATTER, V},      {"Allgather", ALLGATHER, PLAIN},
    {"Allgatherv", ALLGATHER, V}, {"Alltoall", ALLTOALL, PLAIN}, {"Alltoallv", ALLTOALL, V},
    {"Alltoallw", ALLTOALL, W},
};

static struct {
    enum shape shape;
    enum form form;
    MPI_Comm comm;
    int rank, root, ints, serial;
    bool in_place, nonblocking;
} call;

/* A block of data is named by its sender and its receiver; 0 stands for one that makes no difference. */
enum { EVERY_RANK = -1 };

/* One buffer of a call, with a block for each rank if `from` or `to` is EVERY_RANK. */
struct buffer {
    const struct layout *layout;
    int from, to, blocks, length;
    int *ints, *counts, *displacements, *offsets;
    MPI_Datatype *types;
};

static int either(int fixed, int block) { return fixed == EVERY_RANK ? block : fixed; }

static int ints_between(int from, int to) {
    /* An exchange in place must be symmetric. */
    return call.form == PLAIN ? call.ints
                              : call.ints * ((from * (call.in_place ? 1 : 2) + to + call.serial) % 3);
}

/* Blocks with displacements of their own lie in reverse order, with gaps. */
static struct buffer blank(const struct layout *layout, int from, int to) {
    int blocks = from == EVERY_RANK || to == EVERY_RANK ? size : 1, items = 0;
    int item_length = layout->stride * layout->per_item;
    struct buffer it = {layout, from, to, blocks};
    it.counts = zeroed(3 * blocks, sizeof(int));
    it.displacements = it.counts + blocks;
    it.offsets = it.displacements + blocks;
    it.types = zeroed(blocks, sizeof *it.types);
    for (int i = 0; i < blocks; i++) {
        int block = call.form == PLAIN ? i : blocks - 1 - i;
        it.counts[block] = ints_between(either(from, block), either(to, block)) / layout->per_item;
        it.displacements[block] = items;
        it.offsets[block] = items * item_length * sizeof(int);
        it.types[block] = layout->type;
        items += it.counts[block] + (call.form != PLAIN);
    }
    it.length = (items + 1) * item_length;
    it.ints = memset(zeroed(it.length, sizeof(int)), -1, it.length * sizeof(int));
    return it;
}

static void write_block(struct buffer *it, int block) {
    int seed = (call.serial * size + either(it->from, block)) * size + either(it->to, block);
    int *ints = it->ints + it->offsets[block] / sizeof(int), count = it->counts[block] * it->layout->per_item;
    for (int i = 0; i < count; i++) ints[i * it->layout->stride] = noise(seed, i);
}

static struct buffer written(const struct layout *layout, int from, int to) {
    struct buffer it = blank(layout, from, to);
    for (int block = 0; block < it.blocks; block++) write_block(&it, block);
    return it;
}

/* Checks a buffer, gaps and all, and frees it. */
static void settle(struct buffer actual, bool is_written) {
    struct buffer both[] = {actual, (is_written ? written : blank)(actual.layout, actual.from, actual.to)};
    CHECK_INTS(actual.ints, both[1].ints, actual.length);
    EACH(it, both) free(it->ints), free(it->counts), free(it->types);
}

#define ONE(buffer) (buffer).ints, (buffer).counts[0], (buffer).types[0]
#define MANY(buffer) (buffer).ints, (buffer).counts, (buffer).displacements, (buffer).types[0]
#define TYPED(buffer) (buffer).ints, (buffer).counts, (buffer).offsets, (buffer).types
#define CALL(blocking_call, nonblocking_call, ...) \
    COLLECTIVE(call.nonblocking, blocking_call, nonblocking_call, __VA_ARGS__, call.comm)

static void invoke(struct buffer out, struct buffer in) {
    switch (call.shape) {
    case BROADCAST:
        CALL(MPI_Bcast, MPI_Ibcast, ONE(in), call.root);
        break;
    case GATHER:
        if (call.form == PLAIN) CALL(MPI_Gather, MPI_Igather, ONE(out), ONE(in), call.root);
        else CALL(MPI_Gatherv, MPI_Igatherv, ONE(out), MANY(in), call.root);
        break;
    case SCATTER:
        if (call.form == PLAIN) CALL(MPI_Scatter, MPI_Iscatter, ONE(out), ONE(in), call.root);
        else CALL(MPI_Scatterv, MPI_Iscatterv, MANY(out), ONE(in), call.root);
        break;
    case ALLGATHER:
        if (call.form == PLAIN) CALL(MPI_Allgather, MPI_Iallgather, ONE(out), ONE(in));
        else CALL(MPI_Allgatherv, MPI_Iallgatherv, ONE(out), MANY(in));
        break;
    case ALLTOALL:
        if (call.form == PLAIN) CALL(MPI_Alltoall, MPI_Ialltoall, ONE(out), ONE(in));
        else if (call.form == V) CALL(MPI_Alltoallv, MPI_Ialltoallv, MANY(out), MANY(in));
        else CALL(MPI_Alltoallw, MPI_Ialltoallw, TYPED(out), TYPED(in));
    }
}

/* Stands for a buffer whose arguments MPI must ignore. */
static struct buffer ignored(void *address) {
    static int negative[] = {-1};
    static MPI_Datatype null[] = {MPI_DATATYPE_NULL};
    return (struct buffer){.ints = address, .counts = negative, .types = null};
}

/* A third of the calls use plain ints everywhere; in the rest, each buffer of each rank has its own layout.
 */
static const struct layout *choose_layout(int side) {
    if (noise(call.serial, 0) % 3 == 0) return layouts;
    return &layouts[(noise(call.serial, 2 * rank + side) >> 16) % (call.ints % 2 ? 2 : 4)];
}

static void run_call(void) {
    int me = call.rank;
    bool is_root = me == call.root, personal = call.shape == SCATTER || call.shape == ALLTOALL;
    bool one_sender = call.shape == BROADCAST || call.shape == SCATTER;
    struct buffer out = written(choose_layout(0), one_sender ? 0 : me, personal ? EVERY_RANK : 0);
    struct buffer in = blank(choose_layout(1), one_sender ? 0 : EVERY_RANK, personal ? me : 0);

    bool receives = true;
    if (call.shape == BROADCAST) {
        if (is_root) write_block(&in, 0);
        invoke(out, in);
    } else if (call.shape == SCATTER) {
        receives = !(is_root && call.in_place);
        invoke(is_root ? out : ignored(NULL), receives ? in : ignored(MPI_IN_PLACE));
    } else if (call.shape == GATHER && !is_root) {
        receives = false;
        invoke(out, ignored(NULL));
    } else if (call.in_place) {
        struct buffer outgoing = in;
        if (personal) outgoing.from = me, outgoing.to = EVERY_RANK;
        for (int block = 0; block < size; block++)
            if (personal || block == me) write_block(&outgoing, block);
        invoke(ignored(MPI_IN_PLACE), in);
    } else {
        invoke(out, in);
    }
    settle(out, true);
    settle(in, receives);
}

static void run_in_every_form(const char *name, int ints, int root) {
    call.ints = ints;
    call.root = root;
    for (int variant = 0; variant < 4; variant++, call.serial++) {
        call.in_place = variant & 1;
        call.nonblocking = variant & 2;
        describe("%s of %d ints, root %d, in place %d, nonblocking %d, call %d", name, ints, root,
                 call.in_place, call.nonblocking, call.serial);
        run_call();
    }
}

static void every_collective(void) {
    static const int amounts[] = {2, 1, 0, 6, 8, 9, 14, 64, 257, KIB, 2 * KIB + 2, 16 * KIB + 2};
    EACH(it, collectives) {
        call.shape = it->shape;
        call.form = it->form;
        /* Reversed, so that a rank in the communicator is not the rank in the world. */
        MPI_Comm_split(WORLD, 0, -rank, &call.comm);
        MPI_Comm_rank(call.comm, &call.rank);
        int roots = it->shape < ALLGATHER ? size : 1;
        EACH(ints, amounts)
            for (int root = 0; root < roots; root++) run_in_every_form(it->name, *ints, root);
        run_in_every_form(it->name, 2 * (MIB / 2 / (it->shape == BROADCAST ? 1 : size) + 1), size / 2);
        MPI_Comm_free(&call.comm);
    }
}

/* Each peer's block has a type of its own on each side. */
static void alltoallw_mixes_types(void) {
    int out[size][4], in[size][4], counts[2][size], offsets[size];
    MPI_Datatype types[2][size];
    for (int peer = 0; peer < size; peer++) {
        offsets[peer] = peer * sizeof out[0];
        for (int side = 0; side < 2; side++) {
            const struct layout *layout = &layouts[(peer + side) % 4];
            counts[side][peer] = 2 / layout->per_item;
            types[side][peer] = layout->type;
        }
        out[peer][0] = rank;
        out[peer][layouts[peer % 4].stride] = peer;
    }
    MPI_Alltoallw(out, counts[0], offsets, types[0], in, counts[1], offsets, types[1], WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK(in[peer][0] == peer && in[peer][layouts[(peer + 1) % 4].stride] == rank);
}

/* Each rank makes a folder before a barrier, and all of them must be there after it. */
static void barrier_waits_for_everyone(void) {
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    char name[40];
    for (int round = 0; round < ROUNDS; round++) {
        sprintf(name, "arrived-%d-%d", round, rank);
        CHECK_EQ(mkdir(name, 0700), 0);
        COLLECTIVE(round % 2, MPI_Barrier, MPI_Ibarrier, comm);
        for (int peer = 0; peer < size; peer++) {
            sprintf(name, "arrived-%d-%d", round, peer);
            CHECK_EQ(access(name, F_OK), 0);
        }
    }
    MPI_Comm_free(&comm);
}

int main(void) {
    start();
    create_layouts();
    RUN(every_collective);
    RUN(alltoallw_mixes_types);
    RUN(barrier_waits_for_everyone);
    return finish();
}
