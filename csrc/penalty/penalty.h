/* A penalty with a kink at zero: the sum over j of
 *
 *     up[j] max(x[j], 0) + down[j] max(-x[j], 0) + ridge[j] x[j]^2 / 2.
 *
 * The lasso has up = down. A side that costs FR_BARRED is never entered, which gives positive
 * coefficients, and unknowns that are held at zero. The run owns the arrays. */
#ifndef FR_PENALTY_H
#define FR_PENALTY_H

#include "runtime/run.h"

#include <math.h>

#define FR_BARRED 1e300

typedef struct {
    int64_t size;
    double *up, *down, *ridge;
    /* If not zero: unknowns this far apart have the same penalty, with up = down, and adding one
     * number to them all changes nothing else. */
    int64_t period;
} fr_penalty;

/* l1 |coef|_1 + l2 |coef|^2 / 2 on the user's coefficients. */
typedef struct {
    double l1, l2;
    bool positive;
} fr_strength;

/* All zeros. */
fr_status fr_penalty_init(fr_run *run, int64_t size, fr_penalty *p);

/* Penalises unknown j, whose coefficient is x[j] scale. A scale of zero holds it at zero. */
void fr_penalise(fr_penalty *p, int64_t j, fr_strength strength, double scale);

/* The penalty at `to` less that at `from`, which may be NULL for zeros. */
double fr_penalty_change(const fr_penalty *p, const double *from, const double *to);

/* Adds to each set of unknowns a period apart the number that minimises their penalty.
 * Without a ridge, one of each set is then zero. */
void fr_shift_to_least(const fr_penalty *p, double *x);

static inline bool fr_kinked(const fr_penalty *p, int64_t j) { return p->up[j] + p->down[j] > 0; }

/* By how much a smooth slope at zero exceeds what the kink can hold. A tie is not an excess, even
 * after rounding: the twin of a column in use stays at exactly zero. */
static inline double fr_excess(const fr_penalty *p, int64_t j, double slope) {
    return fabs(slope) - (slope < 0 ? p->up[j] : p->down[j]) * (1 + 1e-12);
}

/* The least subgradient by unknown j, where it is x and the rest of the objective has `slope`. */
static inline double fr_subgradient(const fr_penalty *p, int64_t j, double x, double slope) {
    if (x == 0 && !(fr_excess(p, j, slope) > 0)) return 0;
    return slope + p->ridge[j] * x + (x > 0 || (x == 0 && slope < 0) ? p->up[j] : -p->down[j]);
}

#endif
