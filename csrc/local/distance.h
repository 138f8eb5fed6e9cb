/* Distances from one query to the tree's boxes and points. Only *.simd.c files include this. */
#ifndef FR_LOCAL_DISTANCE_H
#define FR_LOCAL_DISTANCE_H

#include "local/model.h"
#include "simd/elementary.h"

/* Squared distances are held as their excess over `outside`, the squared distance to the root's
 * box. That keeps the differences between them, however far away the query is. */
typedef struct {
    const fr_local_model *model;
    const double *base; /* the point of the root's box nearest to the query */
    const double *pull; /* 2 metric (base - query) */
    double outside;
} probe;

/* A worker has room for one probe at a time. */
static inline probe probe_at(const fr_local_worker *worker, int64_t query) {
    const fr_local_model *model = worker->model;
    int64_t columns = model->data.columns;
    const double *box = fr_box(model, fr_root(model));
    double *base = worker->probe, *pull = base + columns, outside = 0;
    for (int64_t j = 0; j < columns; j++) {
        double q = fr_coordinate(worker->queries, query, j);
        base[j] = fr_between(q, box[j], box[columns + j]);
        pull[j] = 2 * ((base[j] - q) * model->data.metric[j]);
        outside += pull[j] * pull[j] / 4;
    }
    return (probe){model, base, pull, outside};
}

static inline double excess_along(const probe *from, int64_t column, double x) {
    double u = (x - from->base[column]) * from->model->data.metric[column];
    return u * (u + from->pull[column]);
}

/* The bounds are widened, since the vector code below rounds differently. */
static inline double least_excess(const probe *from, fr_node node) {
    int64_t columns = from->model->data.columns;
    const double *box = fr_box(from->model, node);
    double sum = 0;
    for (int64_t j = 0; j < columns; j++)
        sum += excess_along(from, j, fr_between(from->base[j], box[j], box[columns + j]));
    return sum * (1 - 1e-12);
}

static inline double greatest_excess(const probe *from, fr_node node) {
    int64_t columns = from->model->data.columns;
    const double *box = fr_box(from->model, node);
    double sum = 0;
    for (int64_t j = 0; j < columns; j++)
        sum += fr_greater(excess_along(from, j, box[j]), excess_along(from, j, box[columns + j]));
    return sum * (1 + 1e-12);
}

/* Writes LEAF values. Padding and the point `left_out` are infinitely far. */
static inline void leaf_excess(const probe *from, int64_t leaf, int64_t left_out, double *excess) {
    const fr_local_model *model = from->model;
    enum { RUN = 8 };
    for (int i = 0; i < LEAF; i += RUN * LANES) {
        vec sums[RUN] = {0};
        for (int64_t j = 0; j < model->data.columns; j++) {
            const double *x = fr_leaf_column(model, leaf, j) + i;
            FR_UNROLL for (int k = 0; k < RUN; k++) {
                vec u = (vload(x + k * LANES) - from->base[j]) * model->data.metric[j];
                sums[k] = vfma(u, u + from->pull[j], sums[k]);
            }
        }
        FR_UNROLL for (int k = 0; k < RUN; k++) vstore(excess + i + k * LANES, sums[k]);
    }
    for (int64_t i = model->data.rows - leaf * LEAF; i < LEAF; i++) excess[i] = INFINITY;
    if (left_out >= 0 && left_out / LEAF == leaf) excess[left_out % LEAF] = INFINITY;
}

static inline int nearer_side(const probe *from, fr_node node) {
    return fr_children(from->model, node) == 2 &&
           least_excess(from, fr_child(node, 1)) < least_excess(from, fr_child(node, 0));
}

FR_INLINE double least_lane(vec a) {
    double least = a[0];
    for (int i = 1; i < LANES; i++) least = fr_lesser(least, a[i]);
    return least;
}

FR_INLINE double greatest_lane(vec a) { return -least_lane(-a); }

/* (1 - d^3)^3 for 0 <= d < 1, and 0 beyond. */
FR_INLINE vec vtricube(vec d, vec square) {
    vec g = vmax(vfma(-d, square, vset(1)), vset(0));
    return g * g * g;
}

/* The distance within which the counts reach the model's rank. It must be known to lie between
 * `low` and `high`. */
typedef struct {
    double (*radius)(const fr_local_worker *worker, int64_t query, double low, double high);
} fr_radius_kernels;

FR_DECLARE_KERNELS(fr_radius_kernels, fr_radius)

#endif
