/* Locally weighted regression. At a query q, the polynomial f of the model's degree minimises
 *
 *     sum_i w_i K(d_i / h) (y_i - f(x_i))^2,    d_i^2 = sum_j (metric_j (x_ij - q_j))^2,
 *
 * where h is given, or the distance within which the points' counts add up to `rank`.
 *
 * Each query first gets the normal equations from sums over a tree (one_column.simd.c or
 * many_columns.simd.c) with a bound on their error (normal.c). Where the bound is too large, it
 * gets an orthogonal factorisation of its weighted rows (qr.simd.c). */
#ifndef FR_LOCAL_H
#define FR_LOCAL_H

#include "design/design.h"
#include "runtime/run.h"

typedef enum {
    FR_GAUSSIAN_KERNEL, /* exp(-d^2 / 2) */
    FR_TRICUBE_KERNEL,  /* (1 - d^3)^3 for d < 1 */
} fr_local_kernel;

/* Distinct points. The caller owns the arrays, which must outlive any model made from them. */
typedef struct {
    int64_t rows, columns;
    const double *x;           /* column after column; one column is sorted, more are fastest in the
                                  order of fr_local_order */
    const double *metric;      /* each column's scale, under which none spans much more than 1 */
    const double *y, *weights; /* each point's mean and total, under any robustness weights */
    const double *plain_y, *counts; /* the same without those, for a window that they leave empty */
    fr_local_kernel kernel;
    int degree;
    double rank; /* 0 if the queries give the bandwidth */
} fr_local_data;

typedef struct {
    int64_t count;
    const double *x;         /* column after column, within 1e50 of the data in its metric */
    const int64_t *order;    /* sorts one column, or as from fr_local_order; NULL if in order */
    const int64_t *left_out; /* the point that each query lies on and must not use; or NULL */
    double bandwidth;
    const double *bandwidths; /* one for each query in `order`, in place of `bandwidth`; or NULL */

    /* Results. All but the first may be NULL. With f(q) = sum_i l_i y_i over rows of count 1: */
    double *value;
    double *slopes;   /* query after query */
    double *variance; /* sum_i l_i^2 */
    double *leverage; /* the l_i of a row at q, for queries that lie on a point */
} fr_local_queries;

typedef struct fr_local_model fr_local_model;

/* Copies a strided array to x, column after column, and fails if it is not finite. `limits`,
 * which may be NULL, bound the copy. Both they and the array's `extremes` are a row of lows and
 * then a row of highs. */
fr_status fr_local_gather(const fr_design *design, const double *limits, double *x,
                          double *extremes);

/* Writes the order of a k-d tree over `x`, held column after column. */
fr_status fr_local_order(fr_run *run, const double *x, int64_t rows, int64_t columns,
                         const double *metric, int64_t *order);

/* The model lives in the run's memory. It never changes, so threads may share it. */
fr_status fr_local_build(fr_run *run, const fr_local_data *data, const fr_local_model **model);

fr_status fr_local_predict(fr_run *run, const fr_local_model *model,
                           const fr_local_queries *queries);

enum { FR_MOST_NEIGHBOURS = 64 };

typedef struct {
    const double *observations; /* how many each point has, at least 1; or NULL for ones */
    int k;                      /* from 1 to FR_MOST_NEIGHBOURS */
    double least;
} fr_local_neighbours;

/* Fills `value`, in the queries' `order`, with the distance within which there are k observations,
 * or all if there are fewer. It is raised to `least`, which lets the search stop early.
 * In one column it also grows with the query's depth in a gap between two points. */
fr_status fr_local_distances(fr_run *run, const fr_local_model *model,
                             const fr_local_queries *queries, const fr_local_neighbours *wanted);

#endif
