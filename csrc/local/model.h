/* What the parts of local regression share: the tree, the terms and a thread's workspace. */
#ifndef FR_LOCAL_MODEL_H
#define FR_LOCAL_MODEL_H

#include "local/local.h"

enum {
    LEAF = 64,               /* points in a leaf */
    GROUP = 32,              /* most queries that share a walk over a tree of several columns */
    SERIES = 24,             /* terms of the kernel's series over a node of one column */
    POWERS = SERIES + 4,     /* moments that a quadratic fit needs of that series */
    QR_BLOCK = 2048,         /* rows that join the factorisation at a time */
    MOST_SUMMED_TERMS = 256, /* beyond this the sums of a group outgrow the cache */
    MOST_LEVELS = 60,        /* enough for any number of points that an int64_t can count */
};

/* Bandwidths are held to this range, so that no squared distance overflows. */
static const double LEAST_BANDWIDTH = 1e-100, MOST_BANDWIDTH = 1e100;

/* Node i of a level holds the points from i LEAF 2^level on. Leaves are level 0. */
typedef struct {
    int level;
    int64_t index;
} fr_node;

typedef struct {
    int64_t first, second;
} fr_pair;

typedef struct fr_proxies fr_proxies;

struct fr_local_model {
    fr_local_data data;

    /* Padded with zeros to whole leaves. y is centred and has variance 1; counts are at most 1. */
    double *y, *weights, *counts;
    double *weighted_y; /* their product; with several columns only */
    double y_centre, y_deviation, count_scale, total_weight;
    double *last_leaf; /* its columns, padded with copies of the last point */

    int top; /* the root's level */
    int64_t level_start[MOST_LEVELS + 1];
    double *boxes; /* per node: the columns' minima, then their maxima */
    double *node_counts;

    /* Term a is v[factors[a].first] v[factors[a].second], with v = (1, u_1, ..., u_p) and u the
     * offset from some centre. The constant comes first, then the linear terms. */
    int64_t terms;
    fr_pair *factors;

    /* Per column, and per term. Indicators make some terms redundant for every query: their
     * squares, say, or the last of a full set. */
    bool *two_valued, *redundant;

    /* The distinct weighted sums in the normal equations: products of two terms, and last each
     * term times y, which is numbered `terms`. There are none if every query needs QR. */
    int64_t sums;
    fr_pair *products;
    int64_t *sum_of; /* terms by terms: where that entry of the Gram matrix is among the sums */

    /* One column only. Per node, sum w t^k and then sum w y t^k for k < POWERS, where t runs
     * over [-1, 1]; and with a rank, the last point of the window that starts at each point. */
    double *moments;
    int64_t *window_end, windows;

    fr_proxies *proxies; /* two columns only; see proxies.h */
};

static inline int64_t fr_nodes_at(const fr_local_model *model, int level) {
    return model->level_start[level + 1] - model->level_start[level];
}

static inline int64_t fr_node_number(const fr_local_model *model, fr_node node) {
    return model->level_start[node.level] + node.index;
}

static inline fr_node fr_root(const fr_local_model *model) { return (fr_node){model->top, 0}; }

static inline fr_node fr_child(fr_node node, int side) {
    return (fr_node){node.level - 1, 2 * node.index + side};
}

/* 1 or 2, for a node that is no leaf. */
static inline int fr_children(const fr_local_model *model, fr_node node) {
    return 1 + (2 * node.index + 1 < fr_nodes_at(model, node.level - 1));
}

static inline const double *fr_box(const fr_local_model *model, fr_node node) {
    return model->boxes + 2 * model->data.columns * fr_node_number(model, node);
}

static inline double fr_extent(const fr_local_model *model, int64_t column) {
    const double *box = fr_box(model, fr_root(model));
    return box[model->data.columns + column] - box[column];
}

/* A tricube's window holds less than its rank, so a larger node needs no moments. */
static inline bool fr_has_moments(const fr_local_model *model, fr_node node) {
    const double rank = model->data.rank * model->count_scale;
    return model->moments && (model->data.kernel == FR_GAUSSIAN_KERNEL || rank == 0 ||
                              model->node_counts[fr_node_number(model, node)] <= rank);
}

/* LEAF values. */
static inline const double *fr_leaf_column(const fr_local_model *model, int64_t leaf,
                                           int64_t column) {
    if ((leaf + 1) * LEAF > model->data.rows) return model->last_leaf + column * LEAF;
    return model->data.x + column * model->data.rows + leaf * LEAF;
}

/* fmin and fmax are library calls where they must honour NaN. */
static inline double fr_lesser(double a, double b) { return a < b ? a : b; }
static inline double fr_greater(double a, double b) { return a > b ? a : b; }
static inline double fr_between(double a, double low, double high) {
    return fr_greater(low, fr_lesser(a, high));
}

/* The interval of a node of one column: x = centre + radius t. */
typedef struct {
    double centre, radius;
} fr_interval;

static inline fr_interval fr_interval_of(const double *box) {
    double centre = box[0] + (box[1] - box[0]) / 2;
    return (fr_interval){centre, fr_greater(box[1] - centre, centre - box[0])};
}

/* In one column, the last point that is not above q, or the first point. */
static inline int64_t fr_point_below(const fr_local_data *data, double q) {
    int64_t at = 0;
    for (int64_t size = data->rows; size > 1; size -= size / 2)
        at += data->x[at + size / 2] <= q ? size / 2 : 0;
    return at;
}

/* Queries come in order, so `below` is often the answer for the last, or one less. */
static inline int64_t fr_nearest_point(const fr_local_data *data, double q, int64_t *below) {
    int64_t at = *below;
    bool near = at + 2 < data->rows && data->x[at] <= q && q < data->x[at + 2];
    at = *below = near ? at + (data->x[at + 1] <= q) : fr_point_below(data, q);
    return at + (at + 1 < data->rows && data->x[at + 1] - q < q - data->x[at]);
}

/* One thread's view of a call. */
typedef struct {
    const fr_local_model *model;
    const fr_local_queries *queries;
    double *location;            /* 2 per column */
    double *point_values;        /* 2 per point; a query touches only those in its window */
    int64_t *leaves;             /* 1 per leaf */
    double *normal, *group, *qr; /* sized by the functions below */
    int64_t *pivots;             /* 1 per term */
} fr_local_worker;

fr_status fr_allocate_worker(fr_run *run, fr_local_worker *worker);

static inline int64_t fr_query_at(const fr_local_queries *queries, int64_t position) {
    return queries->order ? queries->order[position] : position;
}

static inline double fr_coordinate(const fr_local_queries *queries, int64_t query, int64_t column) {
    return queries->x[column * queries->count + query];
}

static inline double fr_bandwidth_at(const fr_local_queries *queries, int64_t position) {
    return queries->bandwidths ? queries->bandwidths[position] : queries->bandwidth;
}

static inline int64_t fr_left_out(const fr_local_queries *queries, int64_t query) {
    return queries->left_out ? queries->left_out[query] : -1;
}

/* The normal equations of a query, in coordinates u_j = metric_j (x_j - centre_j) / unit. */
typedef struct {
    int64_t query;
    const double *sums;
    const double *squares; /* the same sums under the squared kernel, if a variance is wanted */
    const double *error_bounds; /* Gram entry (a, b) is off by at most the root of [a] times [b] */
    const double *at;           /* v at the query */
    double unit;
} fr_normal_equations;

/* The relative rounding error that a sum is assumed to have: about ten units in the last place. */
static const double SUM_ROUNDING = 2e-15;

/* The most that those errors may move a value, in standard deviations of y, and a pivot,
 * relatively. */
static const double VALUE_TOLERANCE = 2e-10, PIVOT_TOLERANCE = 1e-9;

/* A pivot below this may have lost digits to underflow. */
static const double LEAST_PIVOT = 1e-250;

/* Of two lengths within this ratio the first wins, so that rounding does not choose. */
static const double NEAR_TIE = 1.001;

/* Stores the query's results, or returns false if the errors of the sums could show in them. */
bool fr_solve_normal(const fr_local_worker *worker, const fr_normal_equations *equations);
static inline int64_t fr_normal_scratch(const fr_local_model *model) {
    return model->sums ? model->terms * (model->terms + 4) : 0;
}

/* Stores the value and slopes at v = `at` of the polynomial with these coefficients, in which
 * u_j = scales[j] / unit (x_j - centre_j) and y = origin + y_deviation f. */
void fr_store_polynomial(const fr_local_worker *worker, int64_t query, const double *coefficients,
                         const double *at, const double *scales, double unit, double origin);

/* fit_queries stores the results of queries [first, first + count) in their order. */
typedef struct {
    void (*leaf_moments)(const fr_local_model *model, int64_t leaf, double *moments);
    void (*fit_queries)(const fr_local_worker *worker, int64_t first, int64_t count);
} fr_one_column_kernels;

typedef struct {
    int64_t (*scratch)(const fr_local_model *model);
    void (*fit_queries)(const fr_local_worker *worker, int64_t first, int64_t count); /* <= GROUP */
} fr_many_columns_kernels;

typedef struct {
    double (*scratch)(const fr_local_model *model);
    void (*fit_query)(const fr_local_worker *worker, int64_t query, double bandwidth);
    void (*find_redundant)(const fr_local_worker *worker, bool *redundant);
} fr_local_qr_kernels;

typedef struct {
    void (*find_distances)(const fr_local_worker *worker, const fr_local_neighbours *wanted,
                           int64_t first, int64_t count);
} fr_neighbour_kernels;

FR_DECLARE_KERNELS(fr_neighbour_kernels, fr_neighbours)
FR_DECLARE_KERNELS(fr_one_column_kernels, fr_one_column)
FR_DECLARE_KERNELS(fr_many_columns_kernels, fr_many_columns)
FR_DECLARE_KERNELS(fr_local_qr_kernels, fr_local_qr)

#endif
