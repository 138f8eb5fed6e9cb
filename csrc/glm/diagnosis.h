/* Separation: the objective falls for ever along some direction, because the rows that it moves
 * can be fitted perfectly. Only unpenalised terms can take part. */
#ifndef FR_GLM_DIAGNOSIS_H
#define FR_GLM_DIAGNOSIS_H

#include "glm/objective.h"

/* Examines the end x of result->search, and sets result->separation. With `options`, the penalty is
 * smooth, and the search may be carried on to tell. Proximal Newton has done so by itself. */
fr_status fr_find_separation(fr_glm_objective *o, const fr_options *options, double *x,
                             fr_result *result);

/* A direction without curvature either moves no predictor, and so is a null vector of X, or moves
 * only those of rows that are fitted perfectly. The second kind is reported as separation or, if
 * every term has a penalty, is zeroed. */
fr_status fr_classify_flat(fr_glm_objective *o, double *direction, fr_result *result);

/* Carries on a search that has ended, for a few iterations. */
fr_status fr_search_on(fr_direction *direction, fr_options options, double *x, fr_search *search);

/* Whether the predictor's range is finite where the loss is least, so nothing runs to infinity. */
static inline bool fr_is_confined(const fr_glm_objective *o) {
    return o->traits.boundary && o->family.link != FR_LOG_LINK;
}

#endif
