/* One query's weighted rows and their factorisation. Only qr.simd.c includes this. */
#ifndef FR_LOCAL_QR_PROBLEM_H
#define FR_LOCAL_QR_PROBLEM_H

#include "local/distance.h"

#include <float.h>

/* Multiplies every row, so that the squares of the lightest are still normal numbers. */
static const double ROW_SCALE = 0x1p200;

typedef struct {
    const fr_local_worker *worker;
    const fr_local_model *model;
    query_location from;
    int64_t left_out;
    double bandwidth;
    double nearest;       /* the excess of the nearest point */
    bool is_window_empty; /* no point is inside the tricube's radius, so the nearest count alike */

    const double *weights, *y;
    int64_t leaves;       /* how many are listed in the worker */
    int64_t anchor;       /* the heaviest point, from which offsets are taken */
    double *sqrt_weights; /* square roots of the weights, for each listed leaf */

    int64_t filled, capacity; /* rows */
    int64_t steps;            /* pivots so far */
    bool compressed;
    double *rows;    /* a column of `capacity` per term, then y */
    double *kernels; /* one more column: the square root of each row's kernel */
    double *upper;   /* per step: each column's coefficient on the pivot */
    /* Squared lengths: of each pivot; and of each term now, and when it is left out. */
    double *pivot_lengths, *lengths, *least_lengths;
    double *at_query; /* the query's coefficients on the orthogonal columns */
    double residual;  /* the squared length of what is left of y */
    double *solution, *refining, *at, *scales, *offsets;
} problem;

static inline double anchor_x(const problem *p, int64_t column) {
    return p->model->data.x[column * p->model->data.rows + p->anchor];
}

/* Sets the offsets v of a vector of points. What is only the rounding of x becomes zero. */
FR_INLINE void load_offsets(const problem *p, int64_t leaf, int i) {
    vstore(p->offsets, vset(1));
    for (int64_t j = 0; p->model->data.degree && j < p->model->data.columns; j++) {
        double anchor = anchor_x(p, j);
        vec step = vload(fr_leaf_column(p->model, leaf, j) + i) - anchor;
        vmask is_distinct = (vmask)(vabs(step) > 2 * DBL_EPSILON * fabs(anchor));
        vstore(p->offsets + (j + 1) * LANES, vkeep(is_distinct, step * p->scales[j]));
    }
}

FR_INLINE vec term_of(const problem *p, int64_t a) {
    fr_pair factors = p->model->factors[a];
    return vload(p->offsets + factors.first * LANES) * vload(p->offsets + factors.second * LANES);
}

/* Offsets from the anchor's y in standard deviations, and zero for a point without weight. */
FR_INLINE vec y_offsets(const problem *p, int64_t leaf, int i, vec sqrt_weight) {
    vec y = vset(0);
    for (int lane = 0; lane < LANES; lane++)
        y[lane] = p->y[fr_min(leaf * LEAF + i + lane, p->model->data.rows - 1)];
    return vkeep((vmask)(sqrt_weight > 0.0), (y - p->y[p->anchor]) * (1 / p->model->y_deviation));
}

/* For G l = z, with G the terms' Gram matrix: sets the coefficients of l on the orthogonal columns,
 * and returns z'l. Overwrites z. */
static inline double eliminate(const problem *p, double *z, double *orthogonal) {
    const int64_t terms = p->model->terms;
    double product = 0;
    for (int64_t step = 0; step < p->steps; step++) {
        double pivot = z[p->worker->pivots[step]];
        for (int64_t a = 0; a < terms; a++) z[a] -= pivot * p->upper[step * (terms + 1) + a];
        orthogonal[step] = pivot / p->pivot_lengths[step];
        product += pivot * orthogonal[step];
    }
    return product;
}

/* Turns coefficients on the orthogonal columns, `stride` apart, into coefficients on the terms. */
static inline void back_substitute(const problem *p, const double *orthogonal, int64_t stride,
                                   double *solution) {
    int64_t terms = p->model->terms;
    memset(solution, 0, (size_t)terms * sizeof *solution);
    for (int64_t step = p->steps; step--;) {
        double value = orthogonal[step * stride];
        for (int64_t later = step + 1; later < p->steps; later++) {
            int64_t a = p->worker->pivots[later];
            value -= p->upper[step * (terms + 1) + a] * solution[a];
        }
        solution[p->worker->pivots[step]] = value;
    }
}

#endif
