/* What sgd/dual.h keeps for one score, and its kernels. */
#ifndef FR_DUAL_LEARNER_H
#define FR_DUAL_LEARNER_H

#include "sgd/batch.h"

typedef struct {
    double slope;
    double score; /* where a logistic or Poisson loss has that slope; NaN before the first step */
} fr_row_memory;

/* Weighted means over the rows. */
typedef struct {
    double loss;
    double bound; /* of each loss, from its tangent of the remembered slope */
    double gap;   /* loss - bound, without the rounding of either */
} fr_dual_sums;

typedef struct {
    _Alignas(64) const fr_sgd_frame *standardisation;
    int64_t label;
    double share; /* of a row of weight 1 in the mean */
    double damping;
    double origin, one; /* the intercept is origin + one w[width]; `one` is 0 if it is fixed */
    /* `size` entries each: the slopes, padded to `width`, and then the intercept. */
    int64_t width, size;
    double *reach;      /* 1 / (l2 + damping) */
    double *unshrunk;   /* reach (damping centre - the sum of g v z) */
    double *thresholds; /* reach l1, by which w is nearer to zero than that; NULL without L1 */
    double *centre, *previous, *w;
    fr_row_memory *rows;
    double *outputs; /* of the batch's rows */
    fr_dual_sums sums;
} fr_dual_learner;

/* Of w. */
typedef struct {
    double penalty, size_squared;
    double distance_squared; /* from the centre */
    double turn;             /* (w - centre) . (w - previous) */
} fr_dual_position;

/* The pull is damping (w - centre), which is minus the objective's gradient once the gap is zero.
 * These are of the move d = pull / (l2 + stiffness). */
typedef struct {
    double work, length_squared; /* pull . d and |d|^2 */
} fr_dual_strain;

typedef void fr_dual_visit(fr_dual_learner *learner, const fr_sgd_batch *batch);

typedef struct {
    fr_dual_visit *step;
    fr_dual_visit *measure; /* adds to the sums */
    fr_dual_visit *recount; /* adds the rows' terms to `unshrunk` */
    /* Sets w. */
    fr_dual_position (*locate)(fr_dual_learner *learner);
    fr_dual_strain (*strain)(const fr_dual_learner *learner, double stiffness);
    /* Sets the damping, the centre to w + momentum (w - previous), and `previous` to w. */
    void (*recentre)(fr_dual_learner *learner, double damping, double momentum);
} fr_dual_kernels;

FR_DECLARE_KERNELS(fr_dual_kernels, fr_duals)

#endif
