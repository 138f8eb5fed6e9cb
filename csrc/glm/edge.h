/* Losses that are finite where their range ends, as Poisson's is at a mean of zero. The optimum
 * may lie on that edge, and a plain search would stop at the first row to touch it. */
#ifndef FR_GLM_EDGE_H
#define FR_GLM_EDGE_H

#include "glm/objective.h"
#include "optim/minimize.h"

enum { FR_BARRIER_STAGES = 6 };

/* The barrier's weight at each stage. The last is too weak to matter. */
double fr_barrier(int stage);

/* Follows the optimum under a shrinking log barrier. Leaves the objective with a barrier too weak
 * to matter, x near enough to its optimum for any solver to finish, and a tolerance that it can
 * meet. */
fr_status fr_glm_approach_edge(fr_glm_objective *o, fr_options *options, double *x,
                               fr_result *found);

/* Where columns lie far from zero, the user's scores carry the rounding of a large intercept. Moves
 * x towards the null model, just so far that this cannot put a row out of range. */
void fr_glm_leave_room(const fr_glm_objective *o, double *x);

/* Where the loss is infinitely steep at the edge, the rounding of a score beside it outweighs any
 * tolerance. Counts a search that has stalled within that rounding as converged. */
void fr_glm_excuse_stall(const fr_glm_objective *o, fr_result *found);

#endif
