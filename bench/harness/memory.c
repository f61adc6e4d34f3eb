/* The buffers of the running row. */
#include "harness.h"

#include <stdlib.h>

enum { MOST_ALLOCATIONS = 32, STREAM_MESSAGES = 64, STREAM_BYTES = 1 << 20 };

enum origin origin;

static struct allocation {
    void *memory;
    enum origin origin;
} allocations[MOST_ALLOCATIONS];
static int allocated;

static char *allocate_from(enum origin from, size_t bytes) {
    if (allocated == MOST_ALLOCATIONS) fail("has too many buffers");
    struct allocation *new = &allocations[allocated++];
    new->origin = from;
    bytes += !bytes;
    if (from == ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &new->memory);
    else if (posix_memalign(&new->memory, PAGE, bytes)) fail("cannot allocate %zu bytes", bytes);
    return memset(new->memory, 0, bytes);
}

void *allocate(size_t bytes) { return allocate_from(ALIGNED, bytes); }

void *allocate_buffer(size_t bytes, size_t alignment) {
    /* Each buffer gets another odd multiple, since copies are quicker between buffers that are askew alike. */
    size_t offset = origin == UNALIGNED ? (2 * allocated + 1) * alignment : 0;
    return allocate_from(origin, bytes + offset) + offset;
}

void release_memory(void) {
    while (allocated) {
        struct allocation *old = &allocations[--allocated];
        if (old->origin == ALLOC_MEM) MPI_Free_mem(old->memory);
        else free(old->memory);
    }
}

void prepare_buffers(struct work *work) {
    work->out = allocate_buffer(work->size, 1);
    work->in = allocate_buffer(work->size, 1);
}

void prepare_round_trip(struct work *work) {
    prepare_buffers(work);
    work->operations = 2;
}

void prepare_requests(struct work *work, int count) {
    work->requests = allocate(count * sizeof *work->requests);
    work->request_count = count;
    while (count--) work->requests[count] = MPI_REQUEST_NULL;
}

void prepare_window(struct work *work, int messages, size_t bytes) {
    work->operations = messages;
    work->block = bytes;
    work->stride = (bytes + LINE - 1) / LINE * LINE;
    work->out = allocate_buffer(messages * work->stride, 1);
    work->in = allocate_buffer(messages * work->stride, 1);
    prepare_requests(work, messages);
}

/* Fewer large messages are in flight, or the row would time cache misses in its own buffers. */
void prepare_stream(struct work *work) {
    int messages = STREAM_MESSAGES;
    while (messages > 2 && work->size > STREAM_BYTES / messages) messages /= 2;
    prepare_window(work, messages, work->size);
}
