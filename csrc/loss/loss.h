/* A loss: what one row adds to the objective, with its first and second derivatives. It never
 * sees X.
 *
 * Its *arguments* are the row's linear predictors and then the *extras*: parameters beyond the
 * coefficients, which are the same in every row. Dirichlet's precision and the negative binomial's
 * dispersion are extras, as logs. Ordered thresholds are the intercept and, as extras, the
 * distances of the others from it. The solvers estimate extras with the coefficients, without a
 * penalty.
 *
 * Arrays are [argument][count], with `count` a multiple of FR_PAD. A row of zero weight adds
 * exactly nothing, whatever its arguments. Where one is out of range, the sum is not finite.
 *
 * The file NAME.simd.c in this folder defines fr_NAME_loss, which the build registers as "NAME". */
#ifndef FR_LOSS_LOSS_H
#define FR_LOSS_LOSS_H

#include "simd/isa.h"

/* The linear predictor is this function of the expected y. */
typedef enum { FR_IDENTITY, FR_LOG_LINK, FR_INVERSE, FR_LOGIT, FR_PROBIT, FR_CLOGLOG } fr_link;

typedef struct fr_loss fr_loss;

/* A loss with the choices that complete it. A loss ignores those that it does not offer. */
typedef struct {
    const fr_loss *loss;
    int64_t outputs, extras; /* how many linear predictors and extras it takes */
    fr_link link;
    double parameter; /* a constant that the loss's file explains, such as Tweedie's power */
    /* The solver sets these two; see glm/boundary.h. */
    double barrier;      /* the weight of a log barrier at each end of the predictor's range */
    double least_weight; /* a lighter row has the barrier of one with this weight */
} fr_family;

static inline int64_t fr_arguments(fr_family family) { return family.outputs + family.extras; }

typedef struct {
    int64_t count;
    const double *y; /* [target][count]; for classes, the class's index */
    const double *weight;
    bool weighted; /* false if all weights are 1 */
    fr_family family;
    double *spare; /* as many arrays as y, which it may overlay; only with several targets */
} fr_loss_rows;

/* What a solver should know of a loss on given targets. Any of it may be left zero. */
typedef struct {
    double negligible; /* the mean loss below which a fit counts as perfect */
    /* The curvature is concentrated in about one row of 1 + this many, as with a rare class. */
    double concentration;
    /* The mean of y, if y is never negative and rows with a large y hold the most curvature. */
    double sampling_mean;
    /* The mean curvature at the null model is this many times below 1. */
    double flatness;
    /* In the tails, the curvature falls by a factor of e this many times per unit of predictor. */
    double sharpness;
    double lowest, highest; /* the predictor's range, unless they are equal */
    bool boundary; /* the loss is finite at an end of that range, so the optimum may lie there */
    double boundary_order; /* if below 1: the loss there goes as the distance to this power */
    bool nonconvex;        /* the curvature is a positive stand-in for the second derivative */
    bool unbounded; /* all of y is at one end of its range, so the intercept runs to infinity */
} fr_loss_traits;

struct fr_loss {
    /* y is the index of a class. With one argument there are two classes. */
    bool classes;
    /* The curvature is the same everywhere. */
    bool quadratic;
    /* Adding one number to all of a row's predictors changes nothing. */
    bool shift_invariant;
    /* `curvature` holds 1 + this many arrays for each argument. */
    int64_t more_curvature;

    /* Returns the weighted sum of the loss, and replaces each argument in z with the weighted
     * derivative by it. If `curvature` is not NULL, leaves there what the next two functions need.
     * With one argument they are not called, and that is the weighted second derivative. Each
     * row's matrix of second derivatives must be positive semidefinite. */
    double (*evaluate)(const fr_loss_rows *rows, double *z, double *curvature);
    /* out[i] = the weighted second derivative by arguments k <= l */
    void (*curvature_entry)(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out);
    /* Multiplies each row's u by its weighted matrix of second derivatives. */
    void (*curvature_product)(const fr_loss_rows *rows, const double *curvature, double *u);

    /* Replaces the weighted mean of each target, or each class's share, with arguments that fit
     * it. `mean_square` is summed over the targets. */
    fr_loss_traits (*start)(fr_family family, double *mean, double mean_square);

    /* Optional, for a loss whose one extra is the log of a scale: the name of a loss without it,
     * which is fitted first. At that fit's predictors z, `moments` adds to two sums whose ratio
     * estimates the scale. If that is not positive, the scale is zero and the pilot is the fit. */
    const char *pilot;
    void (*moments)(const fr_loss_rows *rows, const double *z, double sums[2]);
};

/* The loss of this name for the current instruction set, or NULL. */
const fr_loss *fr_loss_named(const char *name);
const char *fr_loss_name(const fr_loss *loss);
enum { FR_LONGEST_LOSS_NAME = 31 };

typedef struct {
    /* Replaces `count` linear predictors, a multiple of FR_PAD, with the expected y. */
    void (*invert)(fr_link link, int64_t count, double *z);
} fr_link_kernels;

FR_DECLARE_KERNELS(fr_link_kernels, fr_links)

#endif
