/* Setting up a least-squares system: its memory, and the coordinates in which it reads X and y. */
#include "lstsq/ls_system.h"

#include <math.h>

/* Sums of squares between these are far from overflow and underflow, in float32 too. */
static const double LEAST_SQUARES = 1e-12, MOST_SQUARES = 1e30;
/* If a column's mean explains more than this share of its squares, centring loses two digits. */
static const double MOST_EXPLAINED = 0.99;
/* A guessed scale this many times too small may have made a column seem constant. */
static const double WORST_SCALE = 1e4;
/* Unknowns, from which mapping fresh memory for each matrix can take as long as factoring it. */
enum { LARGE_FACTOR = 384 };

fr_status ls_allocate(ls_system *s) {
    FR_TRY(fr_require_memory(s->run, 24 * (double)s->width * (double)(s->width + s->targets)));
    if (s->width >= LARGE_FACTOR) s->run->recycles = true;
    s->y_norm = fr_doubles(s->run, s->targets);
    return fr_factor_init(s->run, &s->factor, s->width, s->targets);
}

fr_status ls_standardise(ls_system *s, bool measure) {
    fr_design y;
    const fr_data y_data = fr_targets_as_columns(s->data, &y);
    s->measured = measure || !s->data->x->ops->shifts_any_column;
    if (s->measured) {
        fr_columns columns, y_columns = {0};
        FR_TRY(fr_measure_columns(s->run, s->data, s->intercept, &columns));
        if (s->targets) FR_TRY(fr_measure_columns(s->run, &y_data, s->intercept, &y_columns));
        s->standardisation = columns.standardisation, s->weight = columns.weight;
        s->y_standardisation = y_columns.standardisation;
        for (int64_t k = 0; k < s->targets; k++) {
            double offset = y_columns.mean[k] - s->y_standardisation.shift[k];
            s->y_norm[k] = hypot(offset, y_columns.deviation[k]) * s->y_standardisation.scale[k] *
                           sqrt(s->weight);
        }
    } else {
        FR_TRY(fr_guess_standardisation(s->run, s->data, s->intercept, &s->standardisation));
        FR_TRY(fr_guess_standardisation(s->run, &y_data, s->intercept, &s->y_standardisation));
    }
    /* A column of tiny values must not scale its penalty out of range. */
    for (int64_t j = 1; s->alpha > 0 && j < s->width; j++) {
        double *scale = s->standardisation.scale + j - 1;
        *scale = fmin(*scale, fr_unit_for(sqrt(ls_alpha(s, j) / (double)s->data->x->rows)));
    }
    return FR_OK;
}

/* Whether the normal equations kept their digits. A column of zeros passes if `may_be_empty`. */
static bool is_accurate(const ls_system *s, bool may_be_empty) {
    const fr_factor *f = &s->factor;
    for (int64_t j = 1; j < s->width + s->targets; j++) {
        const double squares = j < s->width ? f->r[j * f->ld + j] : pow(s->y_norm[j - s->width], 2);
        if (may_be_empty && squares == 0) continue;
        if (!(squares > LEAST_SQUARES && squares < MOST_SQUARES)) return false;
        if (pow(f->r[j], 2) > MOST_EXPLAINED * s->weight * squares) return false;
    }
    return true;
}

fr_status ls_checked_normal_equations(ls_system *s, bool in_float32) {
    FR_TRY(ls_normal_equations(s, in_float32));
    if (s->measured || is_accurate(s, false)) return FR_OK;
    /* Either a column is constant, or the guess was far off, or the input is not finite. */
    ls_system exact = *s;
    exact.y_norm = fr_doubles(s->run, s->targets);
    FR_TRY(ls_standardise(&exact, true));
    bool keep = is_accurate(s, true);
    for (int64_t j = 0; j < s->width - 1; j++)
        keep &= exact.standardisation.scale[j] < WORST_SCALE * s->standardisation.scale[j];
    for (int64_t k = 0; k < s->targets; k++)
        keep &= exact.y_standardisation.scale[k] < WORST_SCALE * s->y_standardisation.scale[k];
    if (keep) return FR_OK;
    *s = exact;
    return ls_normal_equations(s, in_float32);
}

void ls_take_right_sides(const ls_system *s, double *out) {
    for (int64_t j = 0; j < s->width; j++) {
        double *right = s->factor.r + j * s->factor.ld + s->width;
        for (int64_t k = 0; k < s->targets; k++) out[k * s->width + j] = right[k];
        fr_zero(right, s->targets);
    }
}
