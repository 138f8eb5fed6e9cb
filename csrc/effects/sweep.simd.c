#include "effects/sweep.h"

enum { ROWS_AHEAD = 24 }; /* prefetched where the places lead to scattered rows */

typedef enum { RIGHT_SIDE, PRODUCT, RESIDUALS } pass_kind;

/* The template's arguments. `others` is a constant where it is small. */
typedef struct {
    pass_kind kind;
    int64_t others, quads;
    bool weighted;
} shape;

#define EACH_QUAD(q) FR_UNROLL for (int64_t q = 0; q < c.quads; q++)

FR_INLINE fr_quad *row_at(const fr_sweep *s, const fr_effects *e, int64_t place) {
    return s->z + fr_row_at(e, place) * s->stride;
}

FR_INLINE void prefetch_row(shape c, const fr_quad *row) {
    for (int64_t q = 0; q < c.quads; q += 2) __builtin_prefetch(row + q);
    if (c.quads > 1) __builtin_prefetch((const char *)(row + c.quads) - 1);
}

/* What the pass demeans: z, B u, or z - B u. z is taken from `origin`. */
FR_INLINE void value_at(shape c, const fr_sweep *s, const fr_effects *e, int64_t place,
                        const fr_quad *origin, fr_quad *value) {
    const int32_t *codes = e->codes + place * c.others;
    if (c.kind == PRODUCT) {
        EACH_QUAD(q) value[q] = s->u[codes[0] * c.quads + q];
        for (int64_t f = 1; f < c.others; f++)
            EACH_QUAD(q) value[q] += s->u[codes[f] * c.quads + q];
        return;
    }
    const fr_quad *row = row_at(s, e, place);
    EACH_QUAD(q) value[q] = row[q] - origin[q];
    for (int64_t f = 0; c.kind == RESIDUALS && f < c.others; f++)
        EACH_QUAD(q) value[q] -= s->u[codes[f] * c.quads + q];
}

FR_INLINE void sweep_groups(shape c, const fr_sweep *sweep, int64_t task, double *sum) {
    const fr_sweep s = *sweep;
    const fr_effects e = *s.effects;
    fr_quad *squares = (fr_quad *)sum, *by_unknown = squares + FR_SWEEP_SQUARES * c.quads;
    double *diagonal = (double *)(by_unknown + (c.kind == RIGHT_SIDE ? e.unknowns * c.quads : 0));
    fr_quad found[FR_MOST_QUADS] = {0}, group_squares[FR_MOST_QUADS] = {0}, value[FR_MOST_QUADS];
    for (int64_t g = e.task_starts[task]; g < e.task_starts[task + 1]; g++) {
        const int64_t begin = e.starts[g], end = e.starts[g + 1];
        if (begin == end) continue;
        /* Measured from its first row, a column that is constant in the group is exactly zero. */
        fr_quad origin[FR_MOST_QUADS] = {0}, mean[FR_MOST_QUADS] = {0};
        if (c.kind != PRODUCT) EACH_QUAD(q) origin[q] = row_at(&s, &e, begin)[q];
        double total = c.weighted ? 0 : (double)(end - begin);
        for (int64_t place = begin; place < end; place++) {
            const double w = c.weighted ? s.weights[place] : 1;
            if (c.kind != PRODUCT && e.order)
                prefetch_row(c, row_at(&s, &e, fr_min(place + ROWS_AHEAD, e.places - 1)));
            value_at(c, &s, &e, place, origin, value);
            if (c.weighted) total += w;
            EACH_QUAD(q) mean[q] += w * value[q];
        }
        const double share = total > 0 ? 1 / total : 0;
        EACH_QUAD(q) mean[q] *= share;
        for (int64_t place = begin; place < end; place++) {
            const double w = c.weighted ? s.weights[place] : 1;
            value_at(c, &s, &e, place, origin, value);
            EACH_QUAD(q) value[q] -= mean[q];
            if (c.kind != PRODUCT) EACH_QUAD(q) found[q] += w * value[q] * value[q];
            if (c.kind == RESIDUALS) {
                fr_quad *row = row_at(&s, &e, place);
                EACH_QUAD(q) row[q] = value[q];
            }
            for (int64_t f = 0; c.kind != RESIDUALS && f < c.others; f++) {
                const int64_t unknown = e.codes[place * c.others + f];
                EACH_QUAD(q) by_unknown[unknown * c.quads + q] += w * value[q];
                if (c.kind == RIGHT_SIDE) diagonal[unknown] += w * ((total - w) * share);
            }
        }
        EACH_QUAD(q) {
            mean[q] += origin[q];
            if (c.kind != PRODUCT) group_squares[q] += total * mean[q] * mean[q];
            if (c.kind == RESIDUALS) s.means[g * s.stride + q] += mean[q];
        }
    }
    EACH_QUAD(q) {
        squares[FR_FOUND_SQUARES * c.quads + q] += found[q];
        squares[FR_GIVEN_SQUARES * c.quads + q] += found[q] + group_squares[q];
    }
}

FR_INLINE void with_quads(pass_kind kind, int64_t others, const fr_sweep *s, int64_t task,
                          double *sum) {
    FR_UNROLL for (int quads = 1; quads <= FR_MOST_QUADS; quads++) {
        if (quads != s->quads) continue;
        if (s->weights)
            sweep_groups((shape){kind, others, quads, true}, s, task, sum);
        else
            sweep_groups((shape){kind, others, quads, false}, s, task, sum);
    }
}

FR_INLINE void with_shape(pass_kind kind, const fr_sweep *s, int64_t task, double *sum) {
    switch (s->effects->others) {
    case 1: with_quads(kind, 1, s, task, sum); break;
    case 2: with_quads(kind, 2, s, task, sum); break;
    default: with_quads(kind, s->effects->others, s, task, sum);
    }
}

static void right_side(void *sweep, int64_t task, double *sum, double *scratch) {
    (void)scratch;
    with_shape(RIGHT_SIDE, sweep, task, sum);
}

static void product(void *sweep, int64_t task, double *sum, double *scratch) {
    (void)scratch;
    with_shape(PRODUCT, sweep, task, sum);
}

static void residuals(void *sweep, int64_t task, double *sum, double *scratch) {
    (void)scratch;
    with_shape(RESIDUALS, sweep, task, sum);
}

static void dots(const fr_quad *a, const fr_quad *b, int64_t count, int64_t quads, fr_quad *out) {
    for (int64_t q = 0; q < quads; q++) {
        fr_quad sum = {0};
        for (int64_t j = q; j < count * quads; j += quads) sum += a[j] * b[j];
        out[q] = sum;
    }
}

static void combine(const fr_quad *a, const fr_quad *factors, const fr_quad *b, int64_t count,
                    int64_t quads, fr_quad *out) {
    for (int64_t j = 0; j < count * quads; j += quads) {
        for (int64_t q = 0; q < quads; q++) out[j + q] = a[j + q] + factors[q] * b[j + q];
    }
}

const fr_sweep_kernels FR_KERNELS(fr_sweeps) = {right_side, product, residuals, dots, combine};
