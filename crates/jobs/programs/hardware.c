/* Splitting by hardware. Each rank binds itself to one of two CPUs, or both to the only one. */
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

static int cpus;

static void bind_to_one_of_two(void) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    cpus = CPU_COUNT(&allowed) > 1 ? 2 : 1;
    int cpu = -1;
    for (int skipped = 0; skipped <= rank % cpus; skipped += CPU_ISSET(cpu, &allowed)) cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
}

static MPI_Info info_with(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* The size of this rank's part, or 0 if it has none. */
static int part_size(MPI_Comm comm, int type, MPI_Info info) {
    MPI_Comm part = GET(MPI_Comm, MPI_Comm_split_type, comm, type, 0, info);
    return part == MPI_COMM_NULL ? 0 : GET(int, MPI_Comm_size, part);
}

static int guided(const char *resource) {
    return part_size(WORLD, MPI_COMM_TYPE_HW_GUIDED, info_with("mpi_hw_resource_type", resource));
}

static void every_listed_resource_can_guide_a_split(void) {
    MPI_Info resources;
    MPI_Get_hw_resource_info(&resources);
    for (int i = 0; i < GET(int, MPI_Info_get_nkeys, resources); i++) {
        char key[MPI_MAX_INFO_KEY], value[8];
        MPI_Info_get_nthkey(resources, i, key);
        CHECK(GET(int, MPI_Info_get_string, resources, key, INTS(8), value) && !strcmp(value, "true"));
        CHECK(guided(key) >= size / cpus);
    }
    CHECK_EQ(guided("hwloc://PU"), size / cpus);
    CHECK_EQ(guided("mpi_shared_memory"), size);
    CHECK_EQ(guided("teapot"), 0);
}

static void an_unguided_split_finds_a_strict_subset(void) {
    MPI_Info info = info_with("other", "key");
    CHECK_EQ(part_size(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, info), cpus > 1 ? size / cpus : 0);
    CHECK_EQ(GET(int, MPI_Info_get_nkeys, info), cpus);
    CHECK_EQ(part_size(MPI_COMM_SELF, MPI_COMM_TYPE_HW_UNGUIDED, MPI_INFO_NULL), 0);
}

static void a_process_set_guides_only_a_sessions_communicator(void) {
    MPI_Session session = GET(MPI_Session, MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Group all = GET(MPI_Group, MPI_Group_from_session_pset, session, "mpi://WORLD");
    MPI_Comm comm = GET(MPI_Comm, MPI_Comm_create_from_group, all, "", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
    CHECK_EQ(part_size(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, info_with("mpi_pset_name", "mpi://SELF")), 1);
    CHECK_EQ(part_size(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, info_with("mpi_pset_name", "mpi://WORLD")), size);
    CHECK_EQ(part_size(WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, info_with("mpi_pset_name", "mpi://SELF")), 0);
    MPI_Session_finalize(&session);
}

int main(void) {
    start();
    bind_to_one_of_two();
    RUN(every_listed_resource_can_guide_a_split);
    RUN(an_unguided_split_finds_a_strict_subset);
    RUN(a_process_set_guides_only_a_sessions_communicator);
    return finish();
}
