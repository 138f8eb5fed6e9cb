/* A loss: a family's value, slope and curvature at the scores of a row. It never sees X.
 *
 * Arrays are [score][count], with `count` a multiple of FR_PAD. A row of zero weight adds exactly
 * nothing, whatever its scores. Where a score is outside the family's range, the sum is not
 * finite. */
#ifndef FR_LOSS_H
#define FR_LOSS_H

#include "simd/isa.h"

/* The score is this function of the expected y. */
typedef enum { FR_IDENTITY, FR_LOG_LINK, FR_INVERSE, FR_LOGIT, FR_PROBIT, FR_CLOGLOG } fr_link;

/* Which member of a family is meant. A loss without choices ignores it. */
typedef struct {
    fr_link link;
    double parameter;    /* Tweedie's power, or the negative binomial's dispersion */
    double barrier;      /* the weight of a log barrier at each edge; see fr_loss_traits */
    double least_weight; /* a lighter row has the barrier of one with this weight */
} fr_family;

typedef struct {
    int64_t count, outputs;
    const double *y; /* [target][count]; for classes, the class's index */
    const double *weight;
    bool weighted; /* false if all weights are 1 */
    fr_family family;
    double *spare; /* as many arrays as y, which it may overlay; only with several targets */
} fr_loss_rows;

/* What a solver should know of a loss on given targets. Any of it may be left zero. */
typedef struct {
    double negligible; /* the mean loss below which a fit counts as perfect */
    /* How many rows it takes to carry one typical row's share of the curvature, less 1. */
    double concentration;
    /* The weighted mean of y, if y is never negative and the curvature rises with it. */
    double telling_mean;
    /* The mean curvature at the start is this many times below 1. */
    double flatness;
    /* Far out, the curvature falls by a factor of e this many times in a unit of score. */
    double sharpness;
    double lowest, highest; /* the scores' range, unless they are equal */
    bool edge; /* the loss is finite at an end of that range, so the optimum may lie there */
    double edge_order; /* if below 1: the loss there goes as the distance to this power */
    bool inexact;      /* the second derivative may be negative, and something else stands for it */
    bool unbounded;    /* all of y is at one end of its range, so the intercept runs to infinity */
} fr_loss_traits;

typedef struct {
    /* y is the index of a class: of two if there is one score, and otherwise of `outputs`. */
    bool classes;
    /* The curvature is the same at all scores. */
    bool quadratic;
    /* Adding one number to all of a row's scores changes nothing. */
    bool shift_invariant;
    /* The last score is one number for all rows: it always has an intercept, and no slopes. */
    bool constant_last;
    /* `curvature` holds 1 + this many arrays for each score. */
    int64_t extra_curvature;

    /* Returns the weighted sum of the loss and replaces z with its weighted slope. If `curvature`
     * is not NULL, leaves there what the next two need; with one score, that is the weighted
     * second derivative, which is never negative, and they are NULL. */
    double (*evaluate)(const fr_loss_rows *rows, double *z, double *curvature);
    /* out[i] = the weighted second derivative by scores k <= l */
    void (*curvature_entry)(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out);
    /* Multiplies each row's u by its weighted matrix of second derivatives. */
    void (*curvature_product)(const fr_loss_rows *rows, const double *curvature, double *u);

    /* Replaces z with the expected y: for several scores, the probability of each class.
     * NULL where the link alone decides that; see fr_links. */
    void (*mean)(int64_t count, int64_t outputs, double *z);
    /* Replaces the weighted mean of each target, or each class's share, with scores that fit it.
     * `mean_square` is summed over the targets. */
    fr_loss_traits (*start)(fr_family family, int64_t outputs, double *mean, double mean_square);
} fr_loss;

FR_DECLARE_KERNELS(fr_loss, fr_squared_loss)
FR_DECLARE_KERNELS(fr_loss, fr_logistic_loss)
FR_DECLARE_KERNELS(fr_loss, fr_softmax_loss)

/* The loss of this name for the current instruction set, or NULL. */
const fr_loss *fr_loss_named(const char *name);
/* The name of a listed loss, or of a copy of one. */
const char *fr_loss_name(const fr_loss *loss);
enum { FR_LONGEST_LOSS_NAME = 31 };

typedef struct {
    /* Replaces `count` scores, a multiple of FR_PAD, with the expected y. */
    void (*invert)(fr_link link, int64_t count, double *z);
} fr_link_kernels;

FR_DECLARE_KERNELS(fr_link_kernels, fr_links)

#endif
