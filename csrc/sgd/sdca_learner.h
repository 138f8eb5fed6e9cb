/* What sgd/sdca.h keeps for one output, and its kernels. */
#ifndef FR_SGD_SDCA_LEARNER_H
#define FR_SGD_SDCA_LEARNER_H

#include "sgd/batch.h"

typedef struct {
    double derivative;
    double predictor; /* where a logistic or Poisson loss has it; NaN before the first step */
} fr_row_dual;

/* Weighted means over the rows. */
typedef struct {
    double loss;
    double bound; /* of each loss, from its tangent of the remembered derivative */
    double gap;   /* loss - bound, without the rounding of either */
} fr_sdca_sums;

typedef struct {
    _Alignas(64) const fr_sgd_standardisation *standardisation;
    int64_t label;
    double share; /* of a row of weight 1 in the mean */
    double damping;
    double origin, one; /* the intercept is origin + one w[width]; `one` is 0 if it is fixed */
    /* `size` entries each: the slopes, padded to `width`, and then the intercept. */
    int64_t width, size;
    double *step_size;  /* 1 / (l2 + damping) */
    double *unshrunk;   /* step_size (damping centre - the sum of g v z) */
    double *thresholds; /* step_size l1, by which w is nearer to zero than that; NULL without L1 */
    double *centre, *previous, *w;
    fr_row_dual *rows;
    double *outputs; /* of the batch's rows */
    fr_sdca_sums sums;
} fr_sdca_learner;

/* Of w. */
typedef struct {
    double penalty, size_squared;
    double distance_squared; /* from the centre */
    double turn;             /* (w - centre) . (w - previous) */
} fr_sdca_position;

/* Once the gap is zero, the undamped objective's direction of descent is damping (w - centre).
 * These describe the step d = descent / (l2 + multiplier). */
typedef struct {
    double decrease, length_squared; /* descent . d and |d|^2 */
} fr_sdca_trust_step;

typedef void fr_sdca_visit(fr_sdca_learner *learner, const fr_sgd_batch *batch);

typedef struct {
    fr_sdca_visit *step;
    fr_sdca_visit *measure; /* adds to the sums */
    /* Sets w. */
    fr_sdca_position (*locate)(fr_sdca_learner *learner);
    fr_sdca_trust_step (*trust_step)(const fr_sdca_learner *learner, double multiplier);
    /* Sets the damping, the centre to w + momentum (w - previous), and `previous` to w. */
    void (*recentre)(fr_sdca_learner *learner, double damping, double momentum);
} fr_sdca_kernels;

FR_DECLARE_KERNELS(fr_sdca_kernels, fr_sdca_ops)

#endif
