/* Several alphas of a path on one working set.
 *
 * The gradient by each column is nearly linear in alpha, which tells what columns are about to
 * enter. The path goes on with those for a few alphas, and one pass over X then checks all these
 * solutions against the columns left out. The first that fails, and any after it, are done again.
 */
#ifndef FR_GLM_SCREENING_H
#define FR_GLM_SCREENING_H

#include "design/transposed.h"
#include "glm/record.h"
#include "glm/working_set.h"
#include "optim/continuation.h"

/* The run owns the memory. */
typedef struct {
    fr_working_set *set;
    int64_t room;                   /* alphas in a batch */
    double alpha;                   /* that the set's point was solved for */
    double horizon;                 /* the alpha down to which the set was chosen */
    double *earlier, earlier_alpha; /* the gradient where the set was chosen */
    double *slope;                  /* of each entry of the gradient, by alpha */
    double error;          /* the root mean square of that line's error, per unit of alpha */
    double *outside_l1;    /* of each unknown; infinite if it is in the set or fixed */
    double *x, *gradients; /* of the batch: by the set's unknowns, and by all */
    fr_path_point points[FR_TRANSPOSED_GROUP];
    fr_continuation continuation;
    int64_t opening; /* of the set that `continuation` belongs to */
} fr_screening;

/* Call it before the set's first solve, and set s->alpha after each solve of the caller's own. */
fr_status fr_screening_init(fr_working_set *set, fr_screening *s);

/* Solves for the first few of `count` falling alphas, and says how many. That may be none, and the
 * next is then the caller's to solve. */
fr_status fr_solve_batch(fr_screening *s, const double *alphas, int64_t count,
                         const fr_options *options, fr_search *search, int64_t *solved);

/* The user's parameters for solution k of the batch. */
void fr_batch_coefficients(const fr_screening *s, int64_t k, double *coef);

#endif
