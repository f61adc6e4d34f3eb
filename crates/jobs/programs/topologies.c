/* Cartesian, graph and distributed graph topologies. */
#include "check.h"

static void balanced_dimensions(void) {
    static const struct {
        int nodes, count, given[3], expected[3];
    } cases[] = {
        {6, 2, {0}, {3, 2}},      {7, 2, {0}, {7, 1}},       {6, 3, {0, 3, 0}, {2, 3, 1}},
        {1, 3, {0}, {1, 1, 1}},   {72, 2, {0}, {9, 8}},      {256, 3, {0}, {8, 8, 4}},
        {120, 3, {0}, {6, 5, 4}}, {360, 3, {0}, {10, 6, 6}},
    };
    EACH(it, cases) {
        int dims[3];
        MPI_Dims_create(it->nodes, it->count, memcpy(dims, it->given, sizeof dims));
        CHECK_INTS(dims, it->expected, it->count);
    }
}

/* The rows wrap round, and the columns do not. */
static void cartesian_grid(void) {
    int dims[2] = {0}, periods[2] = {true, false};
    MPI_Dims_create(size, 2, dims);
    int rows = dims[0], columns = dims[1], row = rank / columns, column = rank % columns;
    MPI_Comm original = GET(MPI_Comm, MPI_Cart_create, WORLD, 2, dims, periods, false);
    MPI_Comm grid = GET(MPI_Comm, MPI_Comm_dup, original);
    MPI_Comm_free(&original);
    CHECK_EQ(GET(int, MPI_Topo_test, WORLD), MPI_UNDEFINED);
    CHECK_EQ(GET(int, MPI_Topo_test, grid), MPI_CART);
    CHECK_EQ(GET(int, MPI_Cartdim_get, grid), 2);

    int got[6], source;
    MPI_Cart_get(grid, 2, got, got + 2, got + 4);
    CHECK_INTS(got, INTS(rows, columns, true, false, row, column), 6);
    for (int peer = 0; peer < size; peer++) {
        MPI_Cart_coords(grid, peer, 2, got);
        CHECK_INTS(got, INTS(peer / columns, peer % columns), 2);
        got[0] -= 2 * rows;
        CHECK_EQ(GET(int, MPI_Cart_rank, grid, got), peer);
    }
    for (int step = -3; step <= 3; step++) {
        CHECK_EQ(GET(int, MPI_Cart_shift, grid, 0, step, &source), (rank + step * columns + 3 * size) % size);
        CHECK_EQ(source, (rank - step * columns + 3 * size) % size);
        CHECK_EQ(GET(int, MPI_Cart_shift, grid, 1, step, &source),
                 column + step >= 0 && column + step < columns ? rank + step : MPI_PROC_NULL);
        CHECK_EQ(source, column - step >= 0 && column - step < columns ? rank - step : MPI_PROC_NULL);
    }

    MPI_Comm line = GET(MPI_Comm, MPI_Cart_sub, grid, INTS(true, false));
    MPI_Cart_get(line, 1, got, got + 1, got + 2);
    CHECK_INTS(got, INTS(rows, true, row), 3);
    MPI_Allreduce(&rank, got, 1, MPI_INT, MPI_MIN, line);
    CHECK_EQ(got[0], column);
    MPI_Comm_free(&line);

    MPI_Comm point = GET(MPI_Comm, MPI_Cart_sub, grid, INTS(false, false));
    CHECK_EQ(point == MPI_COMM_NULL, rank > 0);
    if (rank == 0) {
        CHECK_EQ(GET(int, MPI_Cartdim_get, point), 0);
        CHECK_EQ(GET(int, MPI_Comm_compare, point, MPI_COMM_SELF), MPI_CONGRUENT);
        MPI_Comm_free(&point);
    }
    MPI_Comm_free(&grid);
}

static void ranks_past_the_grid_are_left_out(void) {
    MPI_Comm point = GET(MPI_Comm, MPI_Cart_create, WORLD, 1, INTS(1), INTS(false), false);
    CHECK_EQ(point == MPI_COMM_NULL, rank > 0);
    CHECK_EQ(GET(int, MPI_Cart_map, WORLD, 1, INTS(1), INTS(false)), rank ? MPI_UNDEFINED : 0);
    if (rank == 0) MPI_Comm_free(&point);
}

static void graph(void) {
    int index[size], edges[2 * size], got_index[size], got_edges[2 * size], nodes;
    for (int node = 0; node < size; node++) {
        index[node] = 2 * (node + 1);
        edges[2 * node] = (node + 1) % size;
        edges[2 * node + 1] = (node + size - 1) % size;
    }
    MPI_Comm ring = GET(MPI_Comm, MPI_Graph_create, WORLD, size, index, edges, false);
    CHECK_EQ(GET(int, MPI_Topo_test, ring), MPI_GRAPH);
    CHECK_EQ(GET(int, MPI_Graph_map, WORLD, size, index, edges), rank);
    CHECK_EQ(GET(int, MPI_Graphdims_get, ring, &nodes), 2 * size);
    CHECK_EQ(nodes, size);
    MPI_Graph_get(ring, size, 2 * size, got_index, got_edges);
    CHECK_INTS(got_index, index, size);
    CHECK_INTS(got_edges, edges, 2 * size);
    CHECK_EQ(GET(int, MPI_Graph_neighbors_count, ring, left), 2);
    MPI_Graph_neighbors(ring, left, 2, got_edges);
    CHECK_INTS(got_edges, edges + 2 * left, 2);
    MPI_Comm_free(&ring);
}

/* Checks for a ring whose edge out of rank r weighs 10 + r, and frees it. */
static void settle_ring(MPI_Comm ring, bool weighted) {
    int in, out, got[4];
    CHECK_EQ(GET(int, MPI_Topo_test, ring), MPI_DIST_GRAPH);
    CHECK_EQ(GET(int, MPI_Dist_graph_neighbors_count, ring, &in, &out), weighted);
    CHECK(in == 1 && out == 1);
    MPI_Dist_graph_neighbors(ring, 1, got, weighted ? got + 2 : MPI_UNWEIGHTED, 1, got + 1,
                             weighted ? got + 3 : MPI_UNWEIGHTED);
    CHECK_INTS(got, INTS(left, right, 10 + left, 10 + rank), weighted ? 4 : 2);
    MPI_Comm_free(&ring);
}

static void distributed_graph(void) {
    settle_ring(GET(MPI_Comm, MPI_Dist_graph_create_adjacent, WORLD, 1, &left, INTS(10 + left), 1, &right,
                    INTS(10 + rank), MPI_INFO_NULL, false),
                true);
    settle_ring(GET(MPI_Comm, MPI_Dist_graph_create, WORLD, 1, &rank, INTS(1), &right, MPI_UNWEIGHTED,
                    MPI_INFO_NULL, false),
                false);

    /* The last rank declares every edge. */
    int sources[size], degrees[size], destinations[size], weights[size];
    for (int node = 0; node < size; node++)
        sources[node] = node, degrees[node] = 1, destinations[node] = (node + 1) % size,
        weights[node] = 10 + node;
    bool last = rank == size - 1;
    settle_ring(GET(MPI_Comm, MPI_Dist_graph_create, WORLD, last ? size : 0, sources, degrees, destinations,
                    last ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, false),
                true);
}

int main(void) {
    start();
    RUN(balanced_dimensions);
    RUN(cartesian_grid);
    RUN(ranks_past_the_grid_are_left_out);
    RUN(graph);
    RUN(distributed_graph);
    return finish();
}
