/* With more columns than rows, ridge slopes lie in the span of the rows. For D the centred rows and
 * D D' = L L', the fit to the square L has the same linear predictor and the same penalty. */
#ifndef FR_GLM_WIDE_H
#define FR_GLM_WIDE_H

#include "glm/objective.h"
#include "lstsq/row_gram.h"

/* The problem on L. It points into itself, so it must not be copied. The run owns the memory. */
typedef struct {
    fr_run *run;
    fr_problem problem;
    bool exact; /* its optima are those of X, to the last few digits */

    fr_columns columns;
    fr_weighted_rows rows;
    fr_factor factor;
    fr_design design;
    fr_data data;
} fr_square;

/* For a ridge path from `alpha` down. Unless s->exact comes back true, nothing else may be read. */
fr_status fr_square_for_path(fr_run *run, const fr_problem *problem, double alpha, fr_square *s);

/* x = the user's coefficients on X that give the linear predictors of `coef` on L. */
fr_status fr_expand_square(const fr_square *s, const double *coef, double *x);

/* Whether that fit applies, and costs less than a search on X. */
bool fr_glm_is_wide(const fr_glm_objective *o);

/* Moves x to that fit's optimum, which is the true one but for the rounding of D D'. */
fr_status fr_glm_start_from_rows(fr_glm_objective *o, int64_t max_iterations, double *x);

#endif
