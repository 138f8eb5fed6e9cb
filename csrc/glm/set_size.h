/* How many columns a working set gets. One that is too small costs another pass over all of X, and
 * one that is too large slows each step and takes memory. */
#ifndef FR_GLM_SET_SIZE_H
#define FR_GLM_SET_SIZE_H

#include "glm/objective.h"

/* Evaluations: about what a search takes by products, without a matrix. */
#define FR_PRODUCTS_TO_FINISH 30

/* Counts of columns. Those that want in would lower the objective, and are not in use. */
typedef struct {
    int64_t used, wanting, wanting_outside;
} fr_census;

/* Whether a working set would save nothing. */
bool fr_needs_all_columns(const fr_glm_objective *whole);

/* A quadratic needs one Hessian for all its steps. Whether that costs less than products. */
bool fr_whole_matrix_pays(const fr_glm_objective *whole);

/* The factor by which the gap must shrink on the next set, before a pass checks the other columns.
 * Zero if that set is likely to be the last, and so is worth solving on to the end. */
double fr_next_set_progress(const fr_glm_objective *whole, fr_census c);

/* For a single fit. It is `cold` while it stands at the null model. */
int64_t fr_next_set_size(const fr_glm_objective *whole, fr_census c, bool cold);

/* For a path: the columns in use and those that are `near` it, which include them. */
int64_t fr_path_set_size(const fr_design *x, int64_t used, int64_t near);

/* The alphas among which a matrix's cost is shared, if a set will serve so many. */
int64_t fr_alphas_for_matrix(const fr_design *x, int64_t alphas);

/* The slots of a path's fr_set_gram that starts with `count` columns; zero if it would not pay. */
int64_t fr_gram_room(const fr_glm_objective *whole, int64_t count);

#endif
