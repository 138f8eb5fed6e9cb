#include "quantile/system.h"
#include "lstsq/ls_system.h"

/* A pivot of the equilibrated matrix below the first is rounding, as is an entry of R below the
 * second, which is in the units of X and not of its square. */
static const double CHOLESKY_NOISE = 1e-14, QR_NOISE = 1e-14;

static void zero_column(fr_factor *f, int64_t j) {
    for (int64_t i = 0; i <= j; i++) f->r[i * f->ld + j] = 0;
}

static fr_status by_cholesky(ls_system *s, const bool *fixed, const double *diagonal,
                             fr_factor *f) {
    FR_TRY(ls_normal_equations(s, false));
    for (int64_t j = 0; j < f->size; j++) {
        f->r[j * f->ld + j] += diagonal[j];
        if (fixed[j]) zero_column(f, j), fr_zero(f->r + j * f->ld, f->ld);
    }
    fr_equilibrate(f);
    return fr_cholesky(s->run, f, CHOLESKY_NOISE);
}

static fr_status by_qr(ls_system *s, const bool *fixed, const double *diagonal, fr_factor *f) {
    double *row = fr_doubles(s->run, f->ld), *noise = fr_doubles(s->run, f->size);
    FR_TRY(ls_triangularise(s));
    for (int64_t j = 0; j < f->size; j++) {
        fr_zero(row, f->ld);
        row[j] = sqrt(diagonal[j]), noise[j] = QR_NOISE;
        fr_linalg()->qr_update(f->r, row, 1, f->ld, j, f->size, f->size);
    }
    /* fr_reveal_rank drops these columns, and gives the rest of their rows to the later ones. */
    for (int64_t j = 0; j < f->size; j++) {
        if (fixed[j]) zero_column(f, j);
    }
    fr_equilibrate_columns(f);
    return fr_reveal_rank(s->run, f, 0, noise);
}

fr_status fr_quantile_factor(fr_run *run, const fr_quantile_program *p, const double *weights,
                             const double *diagonal, fr_factor *f) {
    const fr_data reweighted = {.x = p->data->x, .weights = weights, .weight_unit = 1};
    ls_system s = {.run = run,
                   .data = weights ? &reweighted : p->data,
                   .width = p->width,
                   .intercept = true,
                   .standardisation = *p->standardisation,
                   .factor = *f};
    fr_allocation *mark = fr_mark(run);
    FR_TRY((p->ill_conditioned ? by_qr : by_cholesky)(&s, p->fixed, diagonal, f));
    fr_release(run, mark);
    return FR_OK;
}
