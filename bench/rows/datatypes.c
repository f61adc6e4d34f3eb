/* Rows that exchange, pack or build derived datatypes. */
#include "layouts.h"

enum { GHOST_LAYERS = 2 };

static void cut(struct work *work, size_t block, size_t stride) {
    work->blocks = work->size / block;
    work->block = block;
    work->stride = stride;
}

/* Blocks of doubles, with gaps as long as the blocks. */
static void describe_strided(struct work *work, int doubles) {
    cut(work, doubles * sizeof(double), 2 * doubles * sizeof(double));
    MPI_Type_vector(work->blocks, doubles, 2 * doubles, MPI_DOUBLE, &work->type);
}

static void describe_vector(struct work *work) { describe_strided(work, 8); }

static void describe_column(struct work *work) { describe_strided(work, 1); }

/* The ghost layers across the middle axis of a cube of doubles. */
static void describe_face(struct work *work) {
    int edge = work->size;
    if (edge < GHOST_LAYERS) fail("the edge must be at least %d", GHOST_LAYERS);
    int cube[] = {edge, edge, edge}, face[] = {edge, GHOST_LAYERS, edge}, corner[] = {0, 0, 0};
    MPI_Type_create_subarray(3, cube, face, corner, MPI_ORDER_C, MPI_DOUBLE, &work->type);
    work->blocks = edge;
    work->block = sizeof(double) * GHOST_LAYERS * edge;
    work->stride = sizeof(double) * edge * edge;
}

/* By how many bytes a block of an irregular layout is shifted: up to three doubles. */
static size_t shift(size_t block) { return (uint32_t)(block * block * 2654435761u) / (1u << 30) * sizeof(double); }

/* Points in space, picked out of a longer array. */
static void describe_indexed(struct work *work) {
    cut(work, 3 * sizeof(double), 7 * sizeof(double));
    MPI_Aint *starts = allocate(work->blocks * sizeof *starts);
    for (size_t at = 0; at < work->blocks; at++) starts[at] = at * work->stride + shift(at);
    MPI_Type_create_hindexed_block(work->blocks, 3, starts, MPI_DOUBLE, &work->type);
}

/* An array of records, whose last field is not sent. */
static void describe_records(struct work *work) {
    struct record {
        double position[3];
        int number;
        char kind;
        double scratch;
    };
    MPI_Aint starts[] = {offsetof(struct record, position), offsetof(struct record, number),
                         offsetof(struct record, kind)};
    MPI_Datatype fields;
    cut(work, starts[2] + 1, sizeof(struct record));
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, starts, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR}, &fields);
    MPI_Type_create_hvector(work->blocks, 1, work->stride, fields, &work->type);
    MPI_Type_free(&fields);
}

const struct layout vector_layout = {describe_vector}, face_layout = {describe_face};
static const struct layout column_layout = {describe_column}, indexed_layout = {describe_indexed, .irregular = 1},
                           records_layout = {describe_records};

void prepare_layout(struct work *work) {
    const struct layout *layout = work->row->detail;
    layout->describe(work);
    MPI_Type_commit(&work->type);
    work->out = allocate_buffer(work->blocks * work->stride, sizeof(double));
    work->in = allocate_buffer(work->blocks * work->stride, sizeof(double));
}

void write_blocks(struct work *work, uint64_t value) {
    const struct work copy = *work;
    int irregular = ((const struct layout *)work->row->detail)->irregular;
    for (size_t at = 0; at < copy.blocks; at++)
        write_lines(copy.out + at * copy.stride + (irregular ? shift(at) : 0), copy.block, value + at);
}

void check_blocks(struct work *work, uint64_t value) {
    int irregular = ((const struct layout *)work->row->detail)->irregular;
    for (size_t at = 0; at < work->blocks; at++)
        check_lines(work->in + at * work->stride + (irregular ? shift(at) : 0), work->block, value + at);
}

static void exchange(struct work *work, uint64_t turn) {
    write_blocks(work, mark(turn, rank));
    MPI_Sendrecv(work->out, 1, work->type, !rank, 0, work->in, 1, work->type, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_blocks(work, mark(turn, !rank));
}

static char *packed;
static int packed_bytes;

static void prepare_packing(struct work *work) {
    prepare_layout(work);
    MPI_Pack_size(1, work->type, MPI_COMM_WORLD, &packed_bytes);
    packed = allocate_buffer(packed_bytes, 1);
}

static void pack_and_unpack(struct work *work, uint64_t turn) {
    write_blocks(work, mark(turn, rank));
    MPI_Pack(work->out, 1, work->type, packed, packed_bytes, &(int){0}, MPI_COMM_WORLD);
    MPI_Unpack(packed, packed_bytes, &(int){0}, work->in, 1, work->type, MPI_COMM_WORLD);
    check_blocks(work, mark(turn, rank));
}

static void commit(struct work *work, uint64_t turn) {
    const struct layout *layout = work->row->detail;
    int bytes;
    layout->describe(work);
    MPI_Type_commit(&work->type);
    MPI_Type_size(work->type, &bytes);
    if ((size_t)bytes != work->blocks * work->block) fail("the datatype has %d bytes", bytes);
    MPI_Type_free(&work->type);
    release_memory();
}

#define LAYOUT(name, size)                                                                  \
    {#name, size, TWO_RANKS, prepare_layout, exchange, .detail = &name##_layout},           \
    {"pack-" #name, size, ANY_RANKS, prepare_packing, pack_and_unpack, .detail = &name##_layout}, \
    {"commit-" #name, size, ANY_RANKS, NULL, commit, .detail = &name##_layout}

const struct row datatype_rows[] = {
    LAYOUT(vector, "BYTES"), LAYOUT(column, "BYTES"), LAYOUT(indexed, "BYTES"), LAYOUT(records, "BYTES"),
    LAYOUT(face, "EDGE"),    {0},
};
