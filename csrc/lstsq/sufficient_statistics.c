#include "lstsq/ls_system.h"

#include <math.h>

/* Up to this condition number of R'R, back substitution keeps 13 digits. */
static const double PLAIN_CONDITION = 1e6;

/* What turns an entry of the factor's column 1 + j into the user's units. Past X come the targets.
 */
static double user_unit(const ls_system *s, int64_t j) {
    const int64_t k = j - (s->width - 1);
    return 1 / (k < 0 ? ls_unit(s, 1 + j) : s->y_standardisation.scale[k]);
}

/* Sets the mean of column j, from its entry in the factor's first row. */
static void export_mean(const ls_system *s, int64_t j, double entry, fr_ls_statistics *out) {
    const int64_t k = j - out->columns;
    const double shift = k < 0 ? s->standardisation.shift[j] : s->y_standardisation.shift[k];
    const double offset = entry / (s->factor.r[0] / s->factor.unit[0]) * user_unit(s, j);
    const fr_dd mean = s->intercept ? fr_two_sum(shift, offset) : (fr_dd){0, 0};
    out->table[j] = mean.high, out->table[out->columns + out->targets + j] = mean.low;
}

/* The statistics that the equilibrated factor stands for. */
static void export_factor(const ls_system *s, const double *right, fr_ls_statistics *out) {
    const fr_factor *f = &s->factor;
    const int64_t columns = s->width - 1, ld = columns + s->targets;
    const double unweigh = 1 / sqrt(s->data->weight_unit);
    out->weight = s->weight / s->data->weight_unit;
    fr_zero(out->table, (2 + columns) * ld);
    for (int64_t j = 0; j < ld; j++) {
        const int64_t k = j - columns, step = k < 0 ? f->ld : 1;
        const double *from = k < 0 ? f->r + 1 + j : right + k * s->width, unit = user_unit(s, j);
        export_mean(s, j, from[0], out);
        for (int64_t i = 0; i <= j && i < columns; i++)
            out->table[(2 + i) * ld + j] = from[(1 + i) * step] * unit * unweigh;
    }
}

/* Moves the means to those of both, and writes the row that accounts for their difference. */
static void merge_means(fr_ls_statistics *total, const fr_ls_statistics *part, double *between) {
    const int64_t ld = total->columns + total->targets;
    const double weight = total->weight + part->weight, share = part->weight / weight;
    const double root = sqrt(total->weight) * sqrt(share);
    /* From the heavier side, so that the step and its rounding are small. */
    const double *base = share > 0.5 ? part->table : total->table;
    const double step = share > 0.5 ? -total->weight / weight : share;
    for (int64_t j = 0; j < ld; j++) {
        double gap =
            (part->table[j] - total->table[j]) + (part->table[ld + j] - total->table[ld + j]);
        fr_dd mean = fr_dd_add((fr_dd){base[j], base[ld + j]}, (fr_dd){step * gap, 0});
        total->table[j] = mean.high, total->table[ld + j] = mean.low;
        between[j] = root * gap;
    }
    total->weight = weight;
}

static void scale_rows(const double *from, int64_t from_ld, const double *factor, int64_t rows,
                       int64_t width, double *to, int64_t to_ld) {
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < width; j++) to[i * to_ld + j] = from[i * from_ld + j] * factor[j];
    }
}

/* largest[j] = max(largest[j], |column j of the rows|) */
static void raise_to_rows(double *largest, const double *rows, int64_t count, int64_t width) {
    for (const double *row = rows; row < rows + count * width; row += width) {
        for (int64_t j = 0; j < width; j++)
            largest[j] = fabs(row[j]) > largest[j] ? fabs(row[j]) : largest[j];
    }
}

/* `part` is laid out as `total` is, but has `count` rows after its means: of any form, unless they
 * are `triangular`. */
static fr_status merge(fr_run *run, fr_ls_statistics *total, const fr_ls_statistics *part,
                       int64_t count, bool triangular) {
    const int64_t columns = total->columns, width = columns + total->targets,
                  ld = fr_leading(width);
    double *r = fr_doubles(run, columns * ld), *rows = fr_doubles(run, FR_QR_ROWS * ld);
    double *between = fr_doubles(run, 2 * ld);
    FR_TRY(run->status);
    double *unit = between + ld, *own = total->table + 2 * width;
    const double *added = part->table + 2 * width;
    merge_means(total, part, between);
    /* Reflections square their entries, so each column is brought near 1. */
    for (int64_t j = 0; j < width; j++) unit[j] = fabs(between[j]);
    raise_to_rows(unit, own, columns, width);
    raise_to_rows(unit, added, count, width);
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(unit[j] + total->weight)) return run->status = FR_NOT_FINITE;
        unit[j] = unit[j] > 0 ? fr_unit_for(unit[j]) : 1;
    }
    scale_rows(own, width, unit, columns, width, r, ld);
    scale_rows(between, 0, unit, 1, width, rows, ld);
    fr_linalg()->qr_update(r, rows, 1, ld, 0, columns, width);
    for (int64_t first = 0; first < count; first += FR_QR_ROWS) {
        FR_TRY(fr_poll(run));
        const int64_t some = fr_min(FR_QR_ROWS, count - first);
        scale_rows(added + first * width, width, unit, some, width, rows, ld);
        fr_linalg()->qr_update(r, rows, some, ld, triangular ? first : 0, columns, width);
    }
    for (int64_t j = 0; j < width; j++) unit[j] = 1 / unit[j];
    scale_rows(r, ld, unit, columns, width, own, width);
    return FR_OK;
}

static fr_status new_part(const ls_system *s, int64_t count, fr_ls_statistics *part) {
    *part = (fr_ls_statistics){s->width - 1, s->targets, NULL, s->weight / s->data->weight_unit};
    part->table = fr_doubles(s->run, (2 + count) * (part->columns + part->targets));
    return s->run->status;
}

fr_status ls_merge_factor(const ls_system *s, const double *right, fr_ls_statistics *total) {
    if (total->weight == 0) return export_factor(s, right, total), FR_OK;
    fr_ls_statistics part;
    FR_TRY(new_part(s, total->columns, &part));
    export_factor(s, right, &part);
    return merge(s->run, total, &part, total->columns, true);
}

fr_status ls_merge_rows(ls_system *s, fr_ls_statistics *total) {
    const int64_t count = s->data->x->rows, width = total->columns + total->targets;
    fr_factor *f = &s->factor;
    fr_ls_statistics part;
    double *rows = fr_doubles(s->run, count * f->ld), *unit = fr_doubles(s->run, width);
    FR_TRY(new_part(s, count, &part));
    FR_TRY(ls_centred_rows(s, rows));
    for (int64_t j = 0; j < s->width; j++) f->unit[j] = 1;
    for (int64_t j = 0; j < width; j++) {
        export_mean(s, j, f->r[1 + j], &part);
        unit[j] = user_unit(s, j) / sqrt(s->data->weight_unit);
    }
    scale_rows(rows + 1, f->ld, unit, count, width, part.table + 2 * width, width);
    return merge(s->run, total, &part, count, false);
}

fr_status fr_ls_solve_statistics(fr_run *run, const fr_ls_statistics *statistics,
                                 double input_rounding, double *slopes, bool *solved) {
    const int64_t columns = statistics->columns, width = columns + statistics->targets;
    const double *rows = statistics->table + 2 * width;
    double *unit = fr_doubles(run, width), noise = 0;
    fr_factor f;
    FR_TRY(fr_factor_init(run, &f, columns, 0));
    raise_to_rows(unit, rows, columns, width);
    for (int64_t j = 0; j < columns; j++) unit[j] = unit[j] > 0 ? fr_unit_for(unit[j]) : 1;
    scale_rows(rows, width, unit, columns, columns, f.r, f.ld);
    fr_equilibrate_columns(&f);
    *solved = true;
    for (int64_t j = 0; j < columns; j++) {
        const double offset =
            fabs(statistics->table[j]) * unit[j] * f.unit[j] * sqrt(statistics->weight);
        noise = fmax(noise, 2 * input_rounding * (1 + offset));
        *solved &= !fr_dropped(&f, j);
    }
    const double condition = *solved ? fr_inverse_norm(&f, 0, slopes) : INFINITY;
    *solved = condition <= PLAIN_CONDITION && condition * noise * noise <= 0.01;
    for (int64_t k = 0; *solved && k < statistics->targets; k++, slopes += columns) {
        for (int64_t i = 0; i < columns; i++) slopes[i] = rows[i * width + columns + k];
        fr_solve_upper(&f, slopes);
        for (int64_t j = 0; j < columns; j++) slopes[j] = slopes[j] * f.unit[j] * unit[j];
        *solved = isfinite(fr_linalg()->sum(slopes, columns));
    }
    return FR_OK;
}
