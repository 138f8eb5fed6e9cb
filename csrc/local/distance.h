/* Distances from one query to the tree's boxes and points. Only *.simd.c files include this. */
#ifndef FR_LOCAL_DISTANCE_H
#define FR_LOCAL_DISTANCE_H

#include "local/model.h"
#include "simd/elementary.h"
#include "simd/lanes.h"

/* A query's place relative to the bounding box of all points. A point's "excess" is its squared
 * distance from the query less `outside`, the squared distance from the query to that box. Unlike
 * the distances themselves, excesses keep their differences however far away the query is. */
typedef struct {
    const fr_local_model *model;
    const double *projection; /* the point of the root's box nearest to the query */
    const double *twice_gap;  /* 2 metric (projection - query) */
    double outside;
} query_location;

/* A worker has room for one location at a time. */
static inline query_location locate_query(const fr_local_worker *worker, int64_t query) {
    const fr_local_model *model = worker->model;
    int64_t columns = model->data.columns;
    const double *box = fr_box(model, fr_root(model));
    double *projection = worker->location, *twice_gap = projection + columns, outside = 0;
    for (int64_t j = 0; j < columns; j++) {
        double q = fr_coordinate(worker->queries, query, j);
        projection[j] = fr_between(q, box[j], box[columns + j]);
        twice_gap[j] = 2 * ((projection[j] - q) * model->data.metric[j]);
        outside += twice_gap[j] * twice_gap[j] / 4;
    }
    return (query_location){model, projection, twice_gap, outside};
}

static inline double excess_along(const query_location *from, int64_t column, double x) {
    double u = (x - from->projection[column]) * from->model->data.metric[column];
    return u * (u + from->twice_gap[column]);
}

/* Bounds on a node's excesses are widened by this, since leaf_excess rounds differently. */
static const double BOUND_MARGIN = 1e-12;

static inline double least_excess(const query_location *from, fr_node node) {
    int64_t columns = from->model->data.columns;
    const double *box = fr_box(from->model, node);
    double sum = 0;
    for (int64_t j = 0; j < columns; j++)
        sum += excess_along(from, j, fr_between(from->projection[j], box[j], box[columns + j]));
    return sum * (1 - BOUND_MARGIN);
}

static inline double greatest_excess(const query_location *from, fr_node node) {
    int64_t columns = from->model->data.columns;
    const double *box = fr_box(from->model, node);
    double sum = 0;
    for (int64_t j = 0; j < columns; j++)
        sum += fr_greater(excess_along(from, j, box[j]), excess_along(from, j, box[columns + j]));
    return sum * (1 + BOUND_MARGIN);
}

/* Writes LEAF values. Padding and the point `left_out` are infinitely far. */
static inline void leaf_excess(const query_location *from, int64_t leaf, int64_t left_out,
                               double *excess) {
    const fr_local_model *model = from->model;
    enum { RUN = 8 };
    for (int i = 0; i < LEAF; i += RUN * LANES) {
        vec sums[RUN] = {0};
        for (int64_t j = 0; j < model->data.columns; j++) {
            const double *x = fr_leaf_column(model, leaf, j) + i;
            FR_UNROLL for (int k = 0; k < RUN; k++) {
                vec u = (vload(x + k * LANES) - from->projection[j]) * model->data.metric[j];
                sums[k] = vfma(u, u + from->twice_gap[j], sums[k]);
            }
        }
        FR_UNROLL for (int k = 0; k < RUN; k++) vstore(excess + i + k * LANES, sums[k]);
    }
    for (int64_t i = model->data.rows - leaf * LEAF; i < LEAF; i++) excess[i] = INFINITY;
    if (left_out >= 0 && left_out / LEAF == leaf) excess[left_out % LEAF] = INFINITY;
}

static inline int nearer_side(const query_location *from, fr_node node) {
    return fr_children(from->model, node) == 2 &&
           least_excess(from, fr_child(node, 1)) < least_excess(from, fr_child(node, 0));
}

/* (1 - d^3)^3 for 0 <= d < 1, and 0 beyond. */
FR_INLINE vec vtricube(vec d, vec square) {
    vec g = vmax(vfma(-d, square, vset(1)), vset(0));
    return g * g * g;
}

/* Relative room for rounding in the bounds on a span's radius. */
static const double RADIUS_MARGIN = 1e-9;

/* The distance within which the counts add up to the model's rank. It must be known to lie between
 * `low` and `high`. */
typedef struct {
    double (*radius)(const fr_local_worker *worker, int64_t query, double low, double high);
} fr_radius_kernels;

FR_DECLARE_KERNELS(fr_radius_kernels, fr_radius)

#endif
