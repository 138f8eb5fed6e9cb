#include "optim/shared_metric.h"

#include <math.h>

static const double DAMPING = 1e-5; /* keeps a matrix taken in single precision definite */

double fr_shared_cost(const fr_objective *o) {
    if (!o->parts) return INFINITY;
    return (o->shared_work + fr_cholesky_work((double)(o->size / o->parts))) / o->evaluate_work;
}

fr_status fr_shared_update(fr_shared_metric *m, const double *x) {
    fr_objective *o = m->objective;
    fr_factor *f = &m->factor;
    if (!f->r) {
        m->shares = fr_doubles(o->run, o->parts);
        FR_TRY(fr_factor_init(o->run, f, o->size / o->parts, 0));
    }
    FR_TRY(o->shared_hessian(o, x, f, m->shares));
    fr_equilibrate(f);
    for (int64_t j = 0; j < f->size; j++) f->r[j * f->ld + j] += DAMPING;
    return fr_cholesky(o->run, f, 0);
}

void fr_shared_solve(const fr_shared_metric *m, double *v) {
    for (int64_t k = 0; k < m->objective->parts; k++, v += m->factor.size) {
        fr_factor_solve(&m->factor, v);
        fr_scale(1 / m->shares[k], v, v, m->factor.size);
    }
}
