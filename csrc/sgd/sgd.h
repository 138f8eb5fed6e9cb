/* Stochastic gradient descent on
 *
 *     weighted mean of loss(b + x c) + l2 |c|^2 / 2 + l1 |c|_1
 *
 * The steps are taken on z[j] = (x[j] - shift[j]) scale[j], whose slopes are w[j] = c[j] /
 * scale[j]. Each class is fitted against the rest, in the same pass. The caller owns every array
 * but the curve, which the run owns. */
#ifndef FR_SGD_SGD_H
#define FR_SGD_SGD_H

#include "design/pass.h"

typedef enum {
    FR_SGD_SQUARED,
    FR_SGD_HUBER,
    FR_SGD_POISSON,
    FR_SGD_INSENSITIVE,
    FR_SGD_SQUARED_INSENSITIVE,
    FR_SGD_HINGE, /* this and the rest classify */
    FR_SGD_SQUARED_HINGE,
    FR_SGD_MODIFIED_HUBER,
    FR_SGD_LOG,
} fr_sgd_loss;

enum { FR_POISSON_SPAN = 40 };

typedef struct {
    /* X is CSR of under 2^32 columns, or dense with contiguous rows in rising order. A classifier's
     * y is class indices. */
    const fr_data *data;
    double weight_unit; /* multiplies the weights */
    fr_sgd_loss loss;
    /* Huber's threshold, or the residual that an insensitive loss ignores. For Poisson, the log of
     * a usual y: from FR_POISSON_SPAN above it exp is continued as a straight line, so that it
     * cannot overflow. Infinity turns that off. */
    double epsilon;
    int64_t outputs;
    bool intercept;
    double l2, l1;
    /* One per column. A sparse row applies l2 / frequency[j] to the columns that it stores, which
     * on average is l2 to all of them. */
    const double *shift, *scale, *frequency;
    /* A rare sparse column gets the L2 penalty of many rows at once, which must not overshoot. So
     * its scale is lowered until l2 scale^2 / frequency is at most this. */
    double most_decay;
    /* Shifts are 0 and scales are 1: every row applies l2 to every column. */
    bool plain;
} fr_sgd_problem;

typedef enum {
    FR_AVERAGE_NONE,
    FR_AVERAGE_ALL,    /* of every iterate from step `average_from` on */
    FR_AVERAGE_RECENT, /* of a sample of iterates: the last round's, or weighted by step^3 */
} fr_sgd_average;

typedef enum {
    FR_STALL_STOP,   /* stop after `patience` rounds without progress */
    FR_STALL_DIVIDE, /* divide the rate by 5 instead, until it is under 1e-6 */
    FR_STALL_HALVE,  /* halve the rate after each of them, and then stop */
} fr_sgd_stall;

typedef struct {
    /* After t steps the rate is rate * level * (1 + t / span)^-power. */
    double rate, span, power;
    bool guarded; /* cut a step short where it would overshoot its own row */
    fr_sgd_average average;
    double average_from;
    bool shuffle;
    uint64_t seed;
    int64_t epochs, round; /* progress is judged once in `round` epochs */
    /* Progress is a fall in the objective by tolerance * (min(objective, ceiling) + floor). */
    double tolerance, floor, ceiling;
    int64_t patience; /* 0 never stops */
    fr_sgd_stall stall;
    const double *validation; /* weights of held-out rows, whose loss decides the stop; or NULL */
    int64_t check_rows;       /* on how many rows to measure the final loss */
} fr_sgd_settings;

/* Read at the start and written at the end. The arrays are [output][1 + column], b first. */
typedef struct {
    double *coef; /* b and c: their average if it has any steps, and otherwise the latest iterate */
    double *lead; /* the latest iterate minus `coef` */
    double *paid; /* the signed share of the cumulative L1 penalty that each w has received */
    double steps; /* taken so far */
    double level; /* what stalls have left of the rate */
    double averaged; /* steps in the average */
    double rate_sum; /* the sum of the rates so far */
} fr_sgd_state;

typedef struct {
    bool (*observe)(void *host, double objective); /* after each epoch; true stops. May be NULL. */
    void *host;
    int64_t epochs, curve_room;
    double *curve; /* each epoch's mean loss, taken before each step, plus the penalty */
    bool converged;
    double final_loss;
    /* What became of a sparse column that no row stored, L1 aside. Its w was multiplied by
     * `shrink`. If that is 1, the distance from its average to w was multiplied by `lag`. */
    double shrink, lag;
} fr_sgd_report;

/* Fails with FR_NOT_FINITE if the data are not finite or the iterates overflow. */
fr_status fr_sgd(fr_run *run, const fr_sgd_problem *problem, const fr_sgd_settings *settings,
                 fr_sgd_state *state, fr_sgd_report *report);

#endif
