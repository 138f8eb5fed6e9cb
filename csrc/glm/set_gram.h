/* The Gram matrix of a working set for least squares, kept from one set to the next.
 *
 * Each column of the set has a slot, which is its row of the matrix. A column that joins takes the
 * slot of one that has left, or else a new one. Only its row is computed, and the Cholesky factor
 * of the columns in use stays as it is. */
#ifndef FR_GLM_SET_GRAM_H
#define FR_GLM_SET_GRAM_H

#include "design/select.h"
#include "glm/objective.h"
#include "optim/quadratic.h"

/* The run owns the memory. */
typedef struct {
    const fr_glm_objective *whole;
    fr_column_slots slots;
    int64_t count, *columns; /* the slots that are taken, and by which columns */
} fr_set_gram;

/* Starts with no columns, and `room` for so many. `matrix` is then that of the intercept alone. */
fr_status fr_set_gram_init(const fr_glm_objective *whole, const fr_scaled_penalty *penalty,
                           int64_t room, fr_set_gram *g, fr_quadratic *matrix);

/* Takes in the `count` columns that are `chosen`, and brings `matrix` up to date. Others stay as
 * long as their slots are not needed. */
fr_status fr_set_gram_update(fr_set_gram *g, const int64_t *chosen, int64_t count,
                             fr_quadratic *matrix);

#endif
