/* Newton's method where the Hessian may be indefinite: a multiple of its diagonal is added, about
 * the least that makes it positive definite, so that the step leads downhill. */
#include "optim/direction.h"

#include <math.h>

static const double POSITIVE_PIVOT = 1e-14; /* just above the rounding of a unit diagonal */
/* The shift starts near that rounding, and grows fast while it is too small to bend the step. */
static const double FIRST_SHIFT = 1e-12, SMALL_SHIFT = 1e-4;
enum { INVERSE_ITERATIONS = 12 }; /* the direction need only be roughly right */

typedef struct {
    fr_direction base;
    fr_factor hessian, factor; /* both equilibrated, and with the same `unit` */
    double *lowest;            /* the direction of least curvature */
} modified_newton;

static fr_status factor_shifted(modified_newton *self, double shift) {
    fr_factor *f = &self->factor;
    fr_copy(self->hessian.r, f->r, f->size * f->ld);
    for (int64_t j = 0; j < f->size; j++) f->r[j * f->ld + j] += shift;
    return fr_cholesky(self->base.objective->run, f, POSITIVE_PIVOT);
}

static fr_status propose(fr_direction *base, const fr_point *at, double goal, double *step) {
    (void)goal;
    modified_newton *self = (modified_newton *)base;
    fr_objective *objective = base->objective;
    fr_factor *h = &self->hessian;
    FR_TRY(objective->hessian(objective, at->x, 1, false, h));
    fr_equilibrate(h);
    double total = 0, shift = 0;
    for (int64_t i = 0; i < h->size; i++)
        total += fr_linalg()->sum(h->r + i * h->ld + i, h->size - i);
    base->concave = NULL;
    base->unsure = !isfinite(total);
    if (base->unsure) {
        fr_scale(-fr_first_rate(objective, at->gradient), at->gradient, step, h->size);
        return FR_OK;
    }

    FR_TRY(factor_shifted(self, 0));
    while (self->factor.rank < h->size && isfinite(shift)) {
        shift = !shift ? FIRST_SHIFT : shift * (shift < SMALL_SHIFT ? 1000 : shift < 1e3 ? 4 : 100);
        FR_TRY(factor_shifted(self, shift));
    }
    if (shift) {
        fr_inverse_iteration(&self->factor, 0, INVERSE_ITERATIONS, self->lowest);
        for (int64_t j = 0; j < h->size; j++) self->lowest[j] *= h->unit[j];
        base->concave = self->lowest;
        /* The shift that just succeeds may leave a curvature near zero, and so a wild step. */
        FR_TRY(factor_shifted(self, 2 * shift));
    }
    fr_scale(-1, at->gradient, step, h->size);
    fr_factor_solve(&self->factor, step);
    return FR_OK;
}

fr_direction *fr_modified_newton(fr_objective *objective) {
    fr_run *run = objective->run;
    const double size = (double)objective->size;
    modified_newton *self = fr_alloc(run, 1, sizeof *self);
    if (fr_require_memory(run, 24 * size * size)) return NULL;
    fr_factor_init(run, &self->hessian, objective->size, 0);
    fr_factor_init(run, &self->factor, objective->size, 0);
    self->factor.unit = self->hessian.unit;
    self->lowest = fr_doubles(run, objective->size);
    self->base = (fr_direction){objective, propose, .reliable = true};
    return run->status ? NULL : &self->base;
}
