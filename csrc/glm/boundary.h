/* Losses that are finite where their range ends, as Poisson's is at a mean of zero. The optimum
 * may lie on that boundary, and a plain search would stop at the first row to touch it. Both
 * functions do nothing for other losses. */
#ifndef FR_GLM_BOUNDARY_H
#define FR_GLM_BOUNDARY_H

#include "glm/objective.h"

/* Minimises under the objective's present barrier. If `hard`, single rows near the boundary have
 * come to hold the curvature, so samples would miss it. */
typedef fr_status fr_barrier_stage(fr_glm_objective *o, void *solver, const fr_options *options,
                                   bool hard, fr_search *search);

/* Follows the optimum under a shrinking log barrier. Leaves the objective with a barrier too weak
 * to matter, the solver near enough to its optimum to finish, and a tolerance that it can meet. */
fr_status fr_approach_boundary(fr_glm_objective *o, fr_barrier_stage *stage, void *solver,
                               fr_options *options, fr_search *search);

/* After the last search: counts a stall that is only rounding as convergence, and keeps every row
 * in range when x is written in the user's units. */
void fr_end_at_boundary(const fr_glm_objective *o, double *x, fr_search *search);

#endif
