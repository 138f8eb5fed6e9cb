#include "lstsq/dual_leave_one_out.h"
#include "linalg/inverse.h"

#include <math.h>

static const double WORST_CONDITION = 5e4;

/* A free intercept confines Z to the vectors orthogonal to the roots r: Z - Z r r'Z / r'Z r.
 * Returns the most by which that shrinks an entry of the diagonal. */
static double confine(const fr_dual *d, double *v, double *diagonal, double *zr) {
    const int64_t n = d->size;
    fr_copy(d->a.root, zr, n);
    fr_factor_solve(&d->factor, zr);
    const double along = fr_dot(d->a.root, zr, n);
    double most = 1;
    for (int64_t k = 0; k < d->targets; k++, v += n)
        fr_axpy(-fr_dot(d->a.root, v, n) / along, zr, v, n);
    for (int64_t i = 0; i < n; i++) {
        const double left = diagonal[i] - zr[i] / along * zr[i];
        if (!(left * most >= diagonal[i])) most = left > 0 ? diagonal[i] / left : INFINITY;
        diagonal[i] = left;
    }
    return most;
}

fr_status fr_dual_leave_one_out(fr_run *run, const fr_data *data, bool intercept,
                                fr_dual_path *path) {
    const int64_t n = data->x->rows, targets = data->targets, count = path->count;
    fr_dual d;
    path->solved = false;
    double *all = fr_doubles(run, count * targets * n), *diagonal = fr_doubles(run, 2 * n);
    FR_TRY(fr_dual_init(run, data, intercept, path->alphas[count - 1] * data->weight_unit, &d));
    if (d.most_rank + intercept < n) return FR_OK;
    FR_TRY(fr_dual_gram(&d, false));
    for (int64_t fit = 0; fit < count; fit++) {
        double *v = all + fit * targets * n, *condition = path->conditions + fit;
        FR_TRY(
            fr_dual_factor(&d, path->alphas[fit] * data->weight_unit, WORST_CONDITION, condition));
        if (d.factor.rank < n || *condition > WORST_CONDITION || d.alpha < 1e-200) return FR_OK;
        fr_dual_solve(&d, v);
        FR_TRY(fr_inverse_diagonal(run, &d.factor, diagonal));
        if (intercept && *condition * confine(&d, v, diagonal, diagonal + n) > WORST_CONDITION)
            return FR_OK;
        for (int64_t at = 0; at < n * targets; at++) {
            const int64_t i = at / targets, k = at % targets;
            path->residuals[at * count + fit] =
                v[k * n + i] / diagonal[i] / d.a.root[i] / d.y.standardisation.scale[k];
        }
    }
    path->solved = true;
    return fr_dual_coefficients(&d, all, count * targets, path->coef);
}
