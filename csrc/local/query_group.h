/* A group of neighbouring queries that share a centre: its sums, its scratch memory, and its
 * distances to a box. Only many_columns.simd.c uses it. */
#ifndef FR_LOCAL_QUERY_GROUP_H
#define FR_LOCAL_QUERY_GROUP_H

#include "local/distance.h"

/* The block of the matrix product that fits in the vector registers. */
enum { TILE_QUERIES = 3, TILE_SUMS = LANES < 4 ? 4 : LANES };

/* Two leaves that serve the same queries are taken as one block, which halves the cost of adding
 * up the tiles' lanes. */
enum { BLOCK = 2 * LEAF };

/* In a quadratic fit of two columns: the powers of one, without y and with it, and the sums,
 * padded. */
enum { POWERS_OF_U = 5, POWERS_WITH_Y = 3, GRID_SUMS = 24 };

/* Some queries of a group, as a bit for each slot. */
typedef uint32_t query_set;

typedef struct {
    const fr_local_model *model;
    bool takes_proxies, wants_squares;
    int count;
    int64_t query[GROUP], left_out[GROUP], stride;
    double bandwidth[GROUP], unit; /* the unit is the least of the bandwidths */
    double squared_cutoff[GROUP];  /* in units; points further away are left out */
    double omitted[GROUP];         /* a bound on the weight left out */
    double by_proxy[GROUP];        /* a bound on the weight that proxies stood for */
    /* With proxies, each sum's powers of the two columns. The first has POWERS_OF_U more for y. */
    fr_pair exponents[GRID_SUMS];

    double *centre, *scale; /* u = scale (x - centre) */
    double *at;             /* per column, u at each query */
    double *affine;         /* per query, the kernel's argument from u, |u|^2 and 1 */
    double *sums, *squares; /* per query */
    double *error_bounds, *v;

    /* For one block of `points`, in rows of BLOCK values. */
    int points;
    double *u;        /* 1, the columns, then |u|^2 */
    double *terms;    /* the same memory as u up to degree 1 */
    double *kernel;   /* per active query */
    double *products; /* TILE_SUMS of them */
} group;

/* The next `count` doubles of `memory`, which is NULL when they are only being counted. */
static double *carve(double *memory, int64_t *used, int64_t count) {
    int64_t start = *used;
    *used += fr_padded(count);
    return memory ? memory + start : NULL;
}

static int64_t lay_out(group *g, double *memory) {
    int64_t used = 0, columns = g->model->data.columns, terms = g->model->terms;
    g->stride = fr_padded(g->model->sums) + FR_PAD; /* a tile adds whole vectors */
    g->centre = carve(memory, &used, columns);
    g->scale = carve(memory, &used, columns);
    g->at = carve(memory, &used, columns * GROUP);
    g->affine = carve(memory, &used, (columns + 2) * GROUP);
    g->sums = carve(memory, &used, g->stride * GROUP);
    g->squares = carve(memory, &used, g->stride * GROUP);
    g->error_bounds = carve(memory, &used, terms);
    g->v = carve(memory, &used, 2 * (columns + 1));
    g->u = carve(memory, &used, (columns + 2) * BLOCK);
    g->terms = g->model->data.degree == 2 ? carve(memory, &used, terms * BLOCK) : g->u;
    g->kernel = carve(memory, &used, GROUP * BLOCK);
    g->products = carve(memory, &used, TILE_SUMS * BLOCK);
    return used;
}

/* The squared distances, in units, from LANES queries to the nearest and the farthest point of a
 * box. */
typedef struct {
    vec nearest, farthest;
} box_distances;

FR_INLINE box_distances distances_to(const group *g, const double *box, int first_slot) {
    const int64_t columns = g->model->data.columns;
    box_distances squared = {vset(0), vset(0)};
    for (int64_t j = 0; j < columns; j++) {
        const vec at = vload(g->at + j * GROUP + first_slot);
        const vec low = (vset(box[j]) - g->centre[j]) * g->scale[j];
        const vec high = (vset(box[columns + j]) - g->centre[j]) * g->scale[j];
        const vec gap = at - vmax(low, vmin(at, high)), span = vmax(at - low, high - at);
        squared.nearest = vfma(gap, gap, squared.nearest);
        squared.farthest = vfma(span, span, squared.farthest);
    }
    return squared;
}

#endif
