#include "solve/ls_system.h"

#include <math.h>

void ls_export(const ls_system *s, const double *right, fr_ls_summary *out) {
    const fr_factor *f = &s->factor;
    const int64_t columns = s->width - 1, ld = columns + s->targets;
    const double root_weight = f->r[0] / f->unit[0], unweigh = 1 / sqrt(s->data->weight_unit);
    double *table = out->table;
    out->weight = s->weight / s->data->weight_unit;
    fr_zero(table, (2 + columns) * ld);
    for (int64_t j = 0; j < ld; j++) {
        const int64_t k = j - columns;
        const double *from = k < 0 ? f->r + 1 + j : right + k * s->width;
        const int64_t step = k < 0 ? f->ld : 1;
        const double unit = 1 / (k < 0 ? ls_unit(s, 1 + j) : s->y_frame.scale[k]);
        const double shift = k < 0 ? s->frame.shift[j] : s->y_frame.shift[k];
        const fr_dd mean = fr_two_sum(shift, from[0] / root_weight * unit);
        if (s->intercept) table[j] = mean.high, table[ld + j] = mean.low;
        for (int64_t i = 0; i <= j && i < columns; i++)
            table[(2 + i) * ld + j] = from[(1 + i) * step] * unit * unweigh;
    }
}

/* Moves the means to those of both, and writes the row that accounts for their difference. */
static void merge_means(fr_ls_summary *total, const fr_ls_summary *part, double *between) {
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

fr_status fr_ls_merge(fr_run *run, fr_ls_summary *total, const fr_ls_summary *part) {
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
    for (int64_t at = 0; at < columns * width; at += width) {
        for (int64_t j = 0; j < width; j++) {
            double size = fabs(own[at + j]) + fabs(added[at + j]);
            unit[j] = size > unit[j] ? size : unit[j];
        }
    }
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(unit[j] + total->weight)) return run->status = FR_NOT_FINITE;
        unit[j] = unit[j] > 0 ? fr_unit_for(unit[j]) : 1;
    }
    scale_rows(own, width, unit, columns, width, r, ld);
    scale_rows(between, 0, unit, 1, width, rows, ld);
    fr_linalg()->qr_update(r, rows, 1, ld, 0, columns, width);
    for (int64_t first = 0; first < columns; first += FR_QR_ROWS) {
        FR_TRY(fr_poll(run));
        const int64_t count = fr_min(FR_QR_ROWS, columns - first);
        scale_rows(added + first * width, width, unit, count, width, rows, ld);
        fr_linalg()->qr_update(r, rows, count, ld, first, columns, width);
    }
    for (int64_t j = 0; j < width; j++) unit[j] = 1 / unit[j];
    scale_rows(r, ld, unit, columns, width, own, width);
    return FR_OK;
}
