/* The Hessian of the GLM objective, as a matrix. */
#ifndef FR_GLM_HESSIAN_H
#define FR_GLM_HESSIAN_H

#include "glm/objective.h"

/* fr_objective's `hessian` and `shared_hessian`. */
fr_status fr_glm_hessian(fr_objective *base, const double *x, int64_t stride, bool in_float32,
                         fr_factor *h);
fr_status fr_glm_shared_hessian(fr_objective *base, const double *x, fr_factor *h, double *shares);

/* From now on, an evaluation takes the exact Hessian in the same pass. */
fr_status fr_glm_bring_hessians(fr_glm_objective *o);

/* That pass, for an x that is loaded already. Leaves the evaluation's sum in o->sum. */
fr_status fr_glm_evaluate_with_hessian(fr_glm_objective *o, const double *x);

#endif
