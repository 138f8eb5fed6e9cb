#include "lstsq/dual_system.h"

#include <math.h>

enum { NARROW_COLUMNS = 128 };

bool fr_suits_dual(const fr_design *x) {
    const bool stored = !x->ops->sparse && !x->fill && !x->remote;
    return stored && x->columns > x->rows && x->columns > NARROW_COLUMNS;
}

/* Brings the largest column, or the penalty's root, near 1. */
static double unit_for(const fr_columns *x, double alpha) {
    double unit = alpha > 0 ? fr_unit_for(sqrt(alpha)) : INFINITY;
    for (int64_t j = 0; j < x->x->columns; j++) {
        if (x->reach[j] > 0 || x->mean[j] != x->standardisation.shift[j])
            unit = fmin(unit, x->standardisation.scale[j]);
    }
    return isfinite(unit) ? unit : 1;
}

fr_status fr_dual_init(fr_run *run, const fr_data *data, bool intercept, double alpha, fr_dual *d) {
    const int64_t n = data->x->rows, targets = data->targets;
    *d = (fr_dual){
        .run = run, .intercept = intercept, .size = n, .targets = targets, .most_rank = -intercept};
    FR_TRY(fr_measure_columns(run, data, intercept, &d->x));
    FR_TRY(fr_measure_targets(run, data, intercept, &d->y));
    double *root = fr_doubles(run, n);
    d->right = fr_doubles(run, targets * n);
    d->gram = fr_alloc_unset(run, fr_gram_size(n, 0), sizeof(double));
    FR_TRY(fr_factor_init(run, &d->factor, n, 0));
    for (int64_t i = 0; i < n; i++) {
        root[i] = data->weights ? sqrt(data->weights[i] * data->weight_unit) : 1;
        d->most_rank += root[i] > 0;
        for (int64_t k = 0; k < targets; k++) {
            double centred =
                ((const double *)data->y)[i * targets + k] - d->y.standardisation.shift[k];
            d->right[k * n + i] = centred * root[i] * d->y.standardisation.scale[k];
        }
    }
    d->a = (fr_weighted_rows){data, &d->x.standardisation, root, unit_for(&d->x, alpha)};
    return FR_OK;
}

fr_status fr_dual_gram(fr_dual *d, bool in_float32) {
    return fr_rows_gram(d->run, &d->a, in_float32, d->gram);
}

fr_status fr_dual_factor(fr_dual *d, double alpha, double worst_condition, double *condition) {
    const int64_t n = d->size, ld = fr_gram_ld(n, 0);
    const double *root = d->a.root;
    fr_factor *f = &d->factor;
    double trace = 0;
    d->alpha = alpha * d->a.unit * d->a.unit;
    for (int64_t i = 0; i < n; i++) trace += d->gram[i * ld + i];
    /* Centring makes the roots a null vector. A penalty would leave it barely definite instead;
     * no right side has a part along it, so it may be raised at will. */
    const double lift = d->intercept && d->alpha > 0 ? trace / (double)n / d->x.weight : 0;
    for (int64_t i = 0; i < n; i++) {
        double *row = f->r + i * f->ld;
        fr_copy(d->gram + i * ld + i, row + i, n - i);
        fr_axpy(lift * root[i], root + i, row + i, n - i);
        row[i] += d->alpha;
    }
    fr_equilibrate(f);
    double *spare = fr_doubles(d->run, n);
    FR_TRY(fr_cholesky(d->run, f, 1 / worst_condition / 100));
    *condition = fr_inverse_norm(f, 0, spare);
    return FR_OK;
}

void fr_dual_solve(const fr_dual *d, double *amounts) {
    fr_copy(d->right, amounts, d->targets * d->size);
    for (int64_t k = 0; k < d->targets; k++) fr_factor_solve(&d->factor, amounts + k * d->size);
}

fr_status fr_dual_coefficients(const fr_dual *d, const double *amounts, int64_t count,
                               double *coef) {
    const int64_t columns = d->x.x->columns, stride = fr_output_stride(count);
    double *slopes;
    FR_TRY(fr_combine_rows(d->run, &d->a, amounts, count, &slopes));
    for (int64_t k = 0; k < count; k++, coef += 1 + columns) {
        const double factor = d->a.unit / d->y.standardisation.scale[k % d->targets];
        for (int64_t j = 0; j < columns; j++) coef[1 + j] = slopes[j * stride + k] * factor;
        coef[0] = d->y.standardisation.shift[k % d->targets] -
                  fr_dot(coef + 1, d->x.standardisation.shift, columns);
    }
    return FR_OK;
}
