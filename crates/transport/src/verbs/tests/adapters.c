/* A stand-in for libibverbs, whose adapters are as strict as hardware and move only when they are told to.
 * Each thread has a fabric of its own. What an adapter would punish fails an assertion. */
#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr
#define NEW(type) ((type *)calloc(1, sizeof(type)))
#define AT(address) ((void *)(uintptr_t)(address))

enum { MOST = 4096, INLINE = 64, MTU = 1024, DEPTH = 512, READS = 4, TRIES = 20, GRH = 40 };
enum { ETHERNET = 1, PLAIN = 2, DOWN = 4, SOFT = 8, PAGING = 16, JUMBO = 32 };
static const uint16_t partitions[] = {0xffff, 0x8042};

struct adapter {
    struct ibv_device device;
    int number, traits, wire;
};
struct region {
    struct ibv_mr mr;
    unsigned access;
};
struct destination {
    struct ibv_ah ah;
    struct ibv_ah_attr route;
};
struct queue {
    unsigned depth, head, tail;
};
struct receives {
    struct queue queue;
    struct {
        uint64_t id;
        struct ibv_sge room;
    } at[DEPTH];
};
struct shared {
    struct ibv_srq srq;
    struct receives receives;
};
struct request {
    struct ibv_send_wr wr;
    struct ibv_sge bytes;
    char copy[INLINE];
};
/* A place in a send queue is free only once a completion after it has been polled. */
struct pair {
    struct ibv_qp qp;
    struct ibv_qp_attr attr;
    struct receives own;
    struct queue sends;
    unsigned freed, tries;
    uint64_t last_signalled;
    /* On a soft adapter, the last read. It is repeated as late as can be: just ahead of the next request. */
    struct request repeated;
    struct request at[DEPTH];
};
struct completion {
    struct ibv_wc wc;
    unsigned frees;
};
struct completions {
    struct ibv_cq cq;
    struct queue queue;
    int is_armed;
    struct completion *at;
};

static __thread struct {
    struct adapter adapters[32];
    struct pair *pairs[MOST];
    struct region *regions[MOST];
    unsigned adapter_count, pair_count, region_count, seed, loss;
} fabric;

static unsigned push(struct queue *queue) {
    assert(queue->tail - queue->head < queue->depth);
    return queue->tail++ % queue->depth;
}

static struct adapter *adapter_of(struct ibv_context *context) { return (struct adapter *)context->device; }
static int is_soft(struct pair *pair) { return adapter_of(pair->qp.context)->traits & SOFT; }
static int chance(unsigned percent) { return rand_r(&fabric.seed) % 100u < percent; }

static union ibv_gid gid_of(struct adapter *adapter) {
    union ibv_gid roce = {{[10] = 255, 255, 192, 0, 2}}, band = {{0xfe, 0x80}};
    roce.raw[15] = band.raw[15] = adapter->number;
    return adapter->traits & ETHERNET ? roce : band;
}

static void *checked(struct ibv_pd *pd, uint32_t key, uint64_t address, size_t len, unsigned access) {
    struct region *region = fabric.regions[key];
    assert(region && region->mr.pd == pd && (region->access & access) == access);
    assert(AT(address) >= region->mr.addr &&
           AT(address + len) <= AT((uintptr_t)region->mr.addr + region->mr.length));
    return AT(address);
}

static void complete(struct pair *pair, uint64_t id, int status, size_t len, unsigned frees) {
    struct completions *cq = (struct completions *)pair->qp.send_cq;
    struct ibv_wc wc = {.wr_id = id, .status = status, .byte_len = len, .qp_num = pair->qp.qp_num};
    cq->at[push(&cq->queue)] = (struct completion){wc, frees};
    if (cq->is_armed) eventfd_write(cq->cq.channel->fd, 1);
    cq->is_armed = 0;
}

static int poll_cq(struct ibv_cq *handle, int room, struct ibv_wc *out) {
    struct completions *cq = (struct completions *)handle;
    int count = 0;
    while (count < room && cq->queue.head != cq->queue.tail) {
        struct completion *next = &cq->at[cq->queue.head++ % cq->queue.depth];
        if (next->frees && fabric.pairs[next->wc.qp_num]) fabric.pairs[next->wc.qp_num]->freed = next->frees;
        out[count++] = next->wc;
    }
    return count;
}

static int arm(struct ibv_cq *cq, int solicited) { return ((struct completions *)cq)->is_armed = 1, 0; }

static int offer(struct receives *receives, struct ibv_recv_wr *wr) {
    unsigned place = push(&receives->queue);
    receives->at[place].id = wr->wr_id, receives->at[place].room = *wr->sg_list;
    return 0;
}

static int post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
    return offer(&((struct shared *)srq)->receives, wr);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
    return offer(&((struct pair *)qp)->own, wr);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    struct pair *pair = (struct pair *)qp;
    assert(qp->state >= IBV_QPS_RTS && pair->sends.tail - pair->freed < pair->sends.depth);
    /* A soft adapter spoils a read of several packets if the acknowledgement of an earlier request is repeated. */
    if (is_soft(pair) && wr->opcode == IBV_WR_RDMA_READ && wr->sg_list->length > MTU)
        for (unsigned place = pair->sends.head; place != pair->sends.tail; place++)
            assert(pair->at[place % pair->sends.depth].wr.opcode == IBV_WR_RDMA_READ);
    /* With a short timeout, it loses count of the packets of any other. */
    if (is_soft(pair) && wr->opcode != IBV_WR_RDMA_READ && pair->attr.timeout < 18)
        assert(wr->sg_list->length <= MTU);
    struct request *request = &pair->at[push(&pair->sends)];
    request->wr = *wr, request->bytes = *wr->sg_list;
    if (wr->send_flags & IBV_SEND_INLINE) {
        assert(request->bytes.length <= pair->attr.cap.max_inline_data && wr->opcode != IBV_WR_RDMA_READ);
        memcpy(request->copy, AT(request->bytes.addr), request->bytes.length);
    }
    return 0;
}

/* The queue pair that a packet reaches, if any. */
static struct pair *reach(struct pair *from, struct ibv_ah_attr *route, uint32_t number) {
    struct pair *to = fabric.pairs[number];
    if (!to || to->qp.state < IBV_QPS_RTR || to->qp.state == IBV_QPS_ERR) return NULL;
    struct adapter *here = adapter_of(from->qp.context), *there = adapter_of(to->qp.context);
    union ibv_gid gid = gid_of(there);
    if (here->traits & ETHERNET) assert(route->is_global && !memcmp(&route->grh.dgid, &gid, sizeof gid));
    else assert(route->dlid == there->number && !route->is_global);
    return here->wire == there->wire && from->attr.pkey_index == to->attr.pkey_index ? to : NULL;
}

/* Says whether there was a receive for the message. */
static int deliver(struct pair *to, size_t skip, void *bytes, size_t len) {
    struct receives *receives = to->qp.srq ? &((struct shared *)to->qp.srq)->receives : &to->own;
    if (receives->queue.head == receives->queue.tail) return 0;
    unsigned place = receives->queue.head++ % receives->queue.depth;
    struct ibv_sge room = receives->at[place].room;
    assert(skip + len <= room.length);
    memcpy(checked(to->qp.pd, room.lkey, room.addr + skip, len, IBV_ACCESS_LOCAL_WRITE), bytes, len);
    complete(to, receives->at[place].id, IBV_WC_SUCCESS, skip + len, 0);
    return 1;
}

/* Gives the request's status, or -1 if it must be tried again. Its bytes are read only now. */
static int execute(struct pair *pair, struct request *request) {
    struct ibv_send_wr *wr = &request->wr;
    size_t len = request->bytes.length;
    if (pair->qp.state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
    void *bytes = wr->send_flags & IBV_SEND_INLINE
                      ? request->copy
                      : checked(pair->qp.pd, request->bytes.lkey, request->bytes.addr, len, 0);
    if (pair->qp.qp_type == IBV_QPT_UD) {
        struct pair *to = reach(pair, &((struct destination *)wr->wr.ud.ah)->route, wr->wr.ud.remote_qpn);
        assert(len <= MTU || adapter_of(pair->qp.context)->traits & JUMBO);
        if (to && len <= MTU && to->attr.qkey == wr->wr.ud.remote_qkey && !chance(fabric.loss))
            deliver(to, GRH, bytes, len);
        return IBV_WC_SUCCESS;
    }
    struct pair *to = reach(pair, &pair->attr.ah_attr, pair->attr.dest_qp_num);
    if (len > MTU && pair->attr.path_mtu > IBV_MTU_1024) to = NULL;
    if (!to) return ++pair->tries < TRIES ? -1 : (pair->qp.state = IBV_QPS_ERR, IBV_WC_RETRY_EXC_ERR);
    assert(to->attr.dest_qp_num == pair->qp.qp_num && to->attr.rq_psn == pair->attr.sq_psn);
    assert(to->attr.path_mtu == pair->attr.path_mtu);
    struct request *old = &pair->repeated;
    if (old->bytes.length)
        checked(to->qp.pd, old->wr.wr.rdma.rkey, old->wr.wr.rdma.remote_addr, old->bytes.length, 0);
    *old = is_soft(pair) && wr->opcode == IBV_WR_RDMA_READ ? *request : (struct request){0};
    uint64_t address = wr->wr.rdma.remote_addr;
    if (wr->opcode == IBV_WR_RDMA_WRITE) {
        memcpy(checked(to->qp.pd, wr->wr.rdma.rkey, address, len, IBV_ACCESS_REMOTE_WRITE), bytes, len);
    } else if (wr->opcode == IBV_WR_RDMA_READ) {
        memcpy(bytes, checked(to->qp.pd, wr->wr.rdma.rkey, address, len, IBV_ACCESS_REMOTE_READ), len);
    } else if (!deliver(to, 0, bytes, len)) {
        /* As on iWARP, a plain adapter ends the connection. */
        assert(!(adapter_of(to->qp.context)->traits & PLAIN));
        return -1;
    }
    return IBV_WC_SUCCESS;
}

/* The test's own calls. `loss` is the percentage of datagrams that vanish. */
void fabric_reset(unsigned seed, unsigned loss) {
    memset(&fabric, 0, sizeof fabric);
    fabric.seed = seed, fabric.loss = loss;
}

void fabric_set(unsigned index, int traits, int wire) {
    struct adapter *adapter = &fabric.adapters[index];
    *adapter = (struct adapter){.number = index + 1, .traits = traits, .wire = wire};
    snprintf(adapter->device.name, sizeof adapter->device.name, "sim%u", index);
    if (index >= fabric.adapter_count) fabric.adapter_count = index + 1;
}

int fabric_has_key(unsigned key) { return fabric.regions[key] != NULL; }

/* Carries out some requests, and says whether there were any. */
int fabric_step(void) {
    int any = 0;
    for (unsigned number = 0; number < fabric.pair_count; number++) {
        struct pair *pair = fabric.pairs[number];
        any |= pair && pair->sends.head != pair->sends.tail;
        while (pair && pair->sends.head != pair->sends.tail && chance(60)) {
            struct request *request = &pair->at[pair->sends.head % pair->sends.depth];
            int status = execute(pair, request);
            if (status < 0) break;
            pair->sends.head++;
            if (status || request->wr.send_flags & IBV_SEND_SIGNALED)
                complete(pair, pair->last_signalled = request->wr.wr_id, status, 0, pair->sends.head);
        }
    }
    return any;
}

struct ibv_device **ibv_get_device_list(int *count) {
    struct ibv_device **list = calloc(fabric.adapter_count + 1, sizeof *list);
    for (*count = 0; *count < (int)fabric.adapter_count; ++*count)
        list[*count] = &fabric.adapters[*count].device;
    return list;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size) {
    if (!(adapter_of(context)->traits & PAGING)) return EOPNOTSUPP;
    attr->odp_caps.general_caps = IBV_ODP_SUPPORT;
    attr->odp_caps.per_transport_caps.rc_odp_caps = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    return ibv_query_device(context, &attr->orig_attr);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct verbs_context *extended = NEW(struct verbs_context);
    struct ibv_context *context = &extended->context;
    extended->sz = sizeof *extended, extended->query_device_ex = query_device_ex;
    context->abi_compat = __VERBS_ABI_IS_EXTENDED;
    context->device = device, context->async_fd = eventfd(0, EFD_CLOEXEC);
    context->ops = (struct ibv_context_ops){.poll_cq = poll_cq,
                                            .req_notify_cq = arm,
                                            .post_send = post_send,
                                            .post_recv = post_recv,
                                            .post_srq_recv = post_shared};
    return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
    int shared = adapter_of(context)->traits & PLAIN ? 0 : DEPTH;
    *attr = (struct ibv_device_attr){.phys_port_cnt = 1,
                                     .vendor_id = adapter_of(context)->traits & SOFT ? 0xffffff : 0,
                                     .max_qp_wr = DEPTH,
                                     .max_cqe = MOST,
                                     .max_srq = shared,
                                     .max_srq_wr = shared,
                                     .max_qp_rd_atom = READS,
                                     .max_qp_init_rd_atom = 2 * READS};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out) {
    struct adapter *adapter = adapter_of(context);
    struct ibv_port_attr *attr = (struct ibv_port_attr *)out;
    attr->state = adapter->traits & DOWN ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
    attr->link_layer = adapter->traits & ETHERNET ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
    attr->lid = adapter->traits & ETHERNET ? 0 : adapter->number;
    attr->active_mtu = adapter->traits & JUMBO ? IBV_MTU_4096 : IBV_MTU_1024;
    attr->gid_tbl_len = 1, attr->pkey_tbl_len = 2, attr->max_msg_sz = 1 << 30;
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *all, size_t room,
                             uint32_t flags, size_t size) {
    int type = adapter_of(context)->traits & ETHERNET ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB;
    *all = (struct ibv_gid_entry){.gid = gid_of(adapter_of(context)), .port_num = 1, .gid_type = type};
    return 1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    return *key = htobe16(partitions[index]), 0;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags) { return 1; }

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct ibv_pd *pd = NEW(struct ibv_pd);
    return pd->context = context, pd;
}

int ibv_fork_init(void) { return 0; }
enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t len, int access) {
    assert(!(access & IBV_ACCESS_ON_DEMAND) || adapter_of(pd->context)->traits & PAGING);
    struct region *region = NEW(struct region);
    uint32_t key = ++fabric.region_count;
    *region = (struct region){{.pd = pd, .addr = start, .length = len, .lkey = key, .rkey = key}, access};
    return &(fabric.regions[key] = region)->mr;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    struct ibv_comp_channel *channel = NEW(struct ibv_comp_channel);
    return channel->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), channel;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *own,
                             struct ibv_comp_channel *channel, int vector) {
    assert(depth <= MOST);
    struct completions *cq = NEW(struct completions);
    cq->cq.channel = channel, cq->queue.depth = depth, cq->at = calloc(depth, sizeof *cq->at);
    return &cq->cq;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **own) {
    return eventfd_read(channel->fd, &(eventfd_t){0});
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wishes) {
    assert(wishes->attr.max_wr <= DEPTH && !(adapter_of(pd->context)->traits & PLAIN));
    struct shared *shared = NEW(struct shared);
    return shared->receives.queue.depth = wishes->attr.max_wr, &shared->srq;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wishes) {
    if (wishes->cap.max_inline_data > INLINE) return errno = EINVAL, NULL;
    assert(wishes->cap.max_send_wr <= DEPTH && wishes->cap.max_recv_wr <= DEPTH);
    struct pair *pair = fabric.pairs[fabric.pair_count] = NEW(struct pair);
    pair->qp = (struct ibv_qp){.context = pd->context,
                               .pd = pd,
                               .send_cq = wishes->send_cq,
                               .srq = wishes->srq,
                               .qp_num = fabric.pair_count++,
                               .qp_type = wishes->qp_type};
    pair->attr.cap = wishes->cap, pair->sends.depth = wishes->cap.max_send_wr,
    pair->own.queue.depth = wishes->cap.max_recv_wr;
    return &pair->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask) {
    struct ibv_qp_attr *attr = &((struct pair *)qp)->attr;
    assert(to->qp_state == qp->state + 1 || to->qp_state == IBV_QPS_ERR);
    assert(to->path_mtu <= (adapter_of(qp->context)->traits & JUMBO ? IBV_MTU_4096 : IBV_MTU_1024));
    if (mask & IBV_QP_PATH_MTU) attr->path_mtu = to->path_mtu;
    assert(to->max_dest_rd_atomic <= READS && to->max_rd_atomic <= READS);
    /* As Soft-iWARP can, a plain adapter flushes a request that has completed. */
    struct pair *pair = (struct pair *)qp;
    if (to->qp_state == IBV_QPS_ERR && adapter_of(qp->context)->traits & PLAIN)
        complete(pair, pair->last_signalled, IBV_WC_WR_FLUSH_ERR, 0, 0);
    qp->state = to->qp_state;
    if (mask & IBV_QP_PKEY_INDEX) attr->pkey_index = to->pkey_index, attr->qkey = to->qkey;
    if (mask & IBV_QP_AV)
        attr->ah_attr = to->ah_attr, attr->dest_qp_num = to->dest_qp_num, attr->rq_psn = to->rq_psn;
    if (mask & IBV_QP_SQ_PSN) attr->sq_psn = to->sq_psn, attr->timeout = to->timeout;
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *route) {
    struct destination *destination = NEW(struct destination);
    return destination->route = *route, &destination->ah;
}

const char *ibv_wc_status_str(enum ibv_wc_status status) { return "as simulated"; }
const char *ibv_event_type_str(enum ibv_event_type type) { return "as simulated"; }
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) { return -1; }
void ibv_ack_async_event(struct ibv_async_event *event) {}
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}
void ibv_free_device_list(struct ibv_device **list) { free(list); }
int ibv_close_device(struct ibv_context *context) {
    return close(context->async_fd), free(verbs_get_ctx(context)), 0;
}
int ibv_dealloc_pd(struct ibv_pd *pd) { return free(pd), 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { return fabric.regions[mr->lkey] = NULL, free(mr), 0; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
    return close(channel->fd), free(channel), 0;
}
int ibv_destroy_cq(struct ibv_cq *cq) { return free(((struct completions *)cq)->at), free(cq), 0; }
int ibv_destroy_srq(struct ibv_srq *srq) { return free(srq), 0; }
int ibv_destroy_qp(struct ibv_qp *qp) { return fabric.pairs[qp->qp_num] = NULL, free(qp), 0; }
int ibv_destroy_ah(struct ibv_ah *ah) { return free(ah), 0; }
