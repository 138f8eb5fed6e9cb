#include "lstsq/ls_system.h"
#include "polynomial/expansion.h"
#include "predict/predict.h"

/* The cap on a term's relative rounding. A term that differs from the others by more is never taken
 * for collinear with them, even in float32 or far from zero. */
static const double MOST_ROUNDING = 1e-4;

/* A raw coefficient under this share of the parts that sum to it is double-double rounding, and is
 * set to zero. */
static const double CANCELLED = 1e-29;

/* Raw coefficients of one column can be far smaller than the terms that sum to them, so they are
 * refined in full for as long as that takes only milliseconds. */
enum { MOST_REFINED_ENTRIES = 1 << 18 };

/* Up to this many terms the orthonormal basis takes only milliseconds, even with fewer rows. */
enum { FEW_TERMS = 512 };

/* Columns that are collinear but for their rounding must give terms that count as collinear. */
static double *term_rounding(fr_run *run, const fr_expansion *e, const double *column_rounding) {
    double *rounding = fr_doubles(run, e->basis.terms);
    for (int64_t a = 1; rounding && a < e->basis.terms; a++) {
        fr_monomial t = e->terms[a];
        rounding[a] =
            fmin(rounding[t.rest] + (double)t.power * column_rounding[t.column], MOST_ROUNDING);
    }
    return rounding;
}

/* For more terms than rows. The rows' Gram matrix needs them all at once, and they take less room
 * than the terms' Gram matrix would. */
static fr_status store_rows(fr_run *run, const fr_expansion *e, fr_design *stored) {
    int64_t rows = e->design.rows, columns = e->design.columns, ld = fr_padded(columns);
    double *values = fr_doubles(run, rows * ld);
    FR_TRY(run->status);
    e->design.fill(e, 0, rows, values, ld);
    *stored = fr_dense_design(values, false, rows, columns, ld, 1);
    return FR_OK;
}

/* With the raw monomials as the basis this is plain ridge regression, which goes through the rows'
 * Gram matrix if that is well conditioned. */
static fr_status try_wide_ridge(fr_run *run, fr_data data, double alpha, const fr_expansion *e,
                                double *coef, bool *solved) {
    const fr_basis *basis = &e->basis;
    for (int64_t j = 0; j < e->x->columns; j++) basis->scales[j] = 1;
    for (int64_t k = 0; k < e->x->columns * basis->degree; k++)
        basis->steps[k] = (fr_recurrence){.normaliser = 1};
    fr_allocation *mark = fr_mark(run);
    fr_design design;
    FR_TRY(store_rows(run, e, &design));
    data.x = &design;
    const ls_system system = ls_system_of(run, &data, true, alpha);
    fr_ls_result result = {0};
    FR_TRY(ls_solve_wide(&system, coef, &result));
    *solved = result.solved;
    fr_release(run, mark);
    return FR_OK;
}

static fr_status fit_unpenalised(fr_run *run, fr_data data, const fr_expansion *e,
                                 const double *column_rounding, fr_exact coef, int64_t *rank) {
    fr_design design = e->design;
    if (design.columns > design.rows) FR_TRY(store_rows(run, e, &design));
    const double *rounding = term_rounding(run, e, column_rounding);
    FR_TRY(run->status);
    if (e->x->columns > 1) design.rounding = rounding + 1;
    design.thorough = e->x->columns == 1 && design.rows * design.columns <= MOST_REFINED_ENTRIES;
    data.x = &design;
    fr_least_squares problem = {.data = &data, .intercept = true, .method = FR_LS_CHOLESKY};
    fr_ls_result result = {.low = coef.low};
    FR_TRY(fr_solve_least_squares(run, &problem, coef.high, &result));
    *rank = result.rank;
    return FR_OK;
}

static fr_status convert(fr_run *run, const fr_converter *c, int64_t targets, fr_exact coef,
                         double *raw) {
    const int64_t terms = c->e->basis.terms;
    fr_dd *sums = fr_alloc(run, targets * terms, sizeof *sums);
    double *sizes = fr_doubles(run, targets * terms);
    FR_TRY(run->status);
    for (int64_t a = 0; a < terms; a++) {
        int64_t count = fr_convert_term(c, a);
        for (int64_t first = 0; first < targets * terms; first += terms) {
            fr_dd own = {coef.high[first + a], coef.low[first + a]};
            for (int64_t i = 0; i < count; i++) {
                const int64_t at = first + c->monomials[i];
                const fr_dd part = fr_dd_product(own, c->values[i]);
                sums[at] = fr_dd_add(sums[at], part), sizes[at] += fabs(part.high);
            }
        }
    }
    for (int64_t at = 0; at < targets * terms; at++) {
        if (!isfinite(raw[at] = sums[at].high)) return run->status = FR_NOT_FINITE;
        if (fabs(raw[at]) < CANCELLED * sizes[at]) raw[at] = 0;
    }
    return FR_OK;
}

fr_status fr_fit_polynomial(fr_run *run, const fr_data *data, const fr_penalty *penalty,
                            const fr_basis *basis, double *coef, double *raw, int64_t *rank) {
    const double alpha = penalty->l2;
    fr_expansion e;
    fr_converter converter;
    double *rounding = fr_doubles(run, data->x->columns);
    fr_exact exact = {coef, fr_doubles(run, data->targets * basis->terms)};
    FR_TRY(fr_expand(run, data->x, basis, &e));
    if (alpha > 0 && !penalty->factor && basis->terms > fr_max(FEW_TERMS, data->x->rows)) {
        bool solved;
        FR_TRY(try_wide_ridge(run, *data, alpha, &e, coef, &solved));
        if (solved) {
            fr_copy(coef, raw, data->targets * basis->terms);
            return FR_OK;
        }
    }
    FR_TRY(fr_choose_basis(run, data, alpha, basis, rounding));
    FR_TRY(fr_make_converter(run, &e, &converter));
    fr_data expanded = *data;
    expanded.x = &e.design;
    FR_TRY(alpha > 0 ? fr_penalised_polynomial(run, &expanded, &converter, penalty, exact)
                     : fit_unpenalised(run, expanded, &e, rounding, exact, rank));
    return convert(run, &converter, data->targets, exact, raw);
}

fr_status fr_predict_polynomial(fr_run *run, const fr_design *x, const fr_basis *basis,
                                const double *slopes, const double *intercepts, int64_t targets,
                                double *out) {
    fr_expansion e;
    FR_TRY(fr_expand(run, x, basis, &e));
    return fr_predict(run, &e.design, &(fr_prediction){slopes, intercepts, targets, .out = out});
}
