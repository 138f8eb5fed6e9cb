#ifndef FR_LINE_SEARCH_H
#define FR_LINE_SEARCH_H

#include "optim/objective.h"

/* Finds a `length` at which from->x + length step meets the strong Wolfe conditions, trying 1
 * first, and writes that point to `to`. Failing that it settles for a lower value, and failing
 * that sets `length` to zero. Values within `slack` of each other may differ by rounding alone,
 * and are then told apart by their slopes. Adds to `evaluations`. */
fr_status fr_line_search(fr_objective *objective, const fr_point *from, const double *step,
                         double slack, fr_point *to, double *length, int64_t *evaluations);

#endif
