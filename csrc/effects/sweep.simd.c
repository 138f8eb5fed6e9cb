#include "effects/sweep.h"

enum { ROWS_AHEAD = 24 }; /* prefetched where the places lead to scattered rows */

typedef enum { RIGHT_SIDE, PRODUCT, RESIDUALS } pass_kind;

/* The template's arguments. `others` is a constant where it is small. */
typedef struct {
    pass_kind kind;
    int64_t others;
    bool weighted, scattered;
} shape;

FR_INLINE fr_quad *row_at(shape c, const fr_sweep *s, const fr_effects *e, int64_t place) {
    return s->z + (c.scattered ? e->order[place] : place) * s->stride;
}

/* What the pass demeans: z, B u, or z - B u. z is taken from `origin`. */
FR_INLINE void value_at(shape c, const fr_sweep *s, const fr_effects *e, int64_t place,
                        const fr_quad *origin, fr_quad *value) {
    const int32_t *codes = e->codes + place * c.others;
    if (c.kind == PRODUCT)
        *value = s->u[codes[0]];
    else
        *value = *row_at(c, s, e, place) - *origin;
    for (int64_t f = 1; c.kind == PRODUCT && f < c.others; f++) *value += s->u[codes[f]];
    for (int64_t f = 0; c.kind == RESIDUALS && f < c.others; f++) *value -= s->u[codes[f]];
}

FR_INLINE void sweep_groups(shape c, const fr_sweep *sweep, int64_t task, double *sum) {
    const fr_sweep s = *sweep;
    const fr_effects e = *s.effects;
    fr_quad *squares = (fr_quad *)sum, *by_unknown = squares + FR_SWEEP_SQUARES;
    double *diagonal = (double *)(by_unknown + (c.kind == RIGHT_SIDE ? e.unknowns : 0));
    fr_quad found = {0}, group_squares = {0}, value;
    for (int64_t g = e.task_starts[task]; g < e.task_starts[task + 1]; g++) {
        const int64_t begin = e.starts[g], end = e.starts[g + 1];
        if (begin == end) continue;
        /* From its first row, a column that is constant in the group is exactly zero. */
        fr_quad origin = {0}, mean = {0};
        if (c.kind != PRODUCT) origin = *row_at(c, &s, &e, begin);
        double total = c.weighted ? 0 : (double)(end - begin);
        for (int64_t place = begin; place < end; place++) {
            if (c.scattered)
                __builtin_prefetch(row_at(c, &s, &e, fr_min(place + ROWS_AHEAD, e.places - 1)));
            value_at(c, &s, &e, place, &origin, &value);
            if (c.weighted) value *= s.weights[place], total += s.weights[place];
            mean += value;
        }
        const double share = total > 0 ? 1 / total : 0;
        mean *= share;
        for (int64_t place = begin; place < end; place++) {
            const double w = c.weighted ? s.weights[place] : 1;
            value_at(c, &s, &e, place, &origin, &value);
            value -= mean;
            const fr_quad weighted = w * value;
            if (c.kind != PRODUCT) found += weighted * value;
            if (c.kind == RESIDUALS) *row_at(c, &s, &e, place) = value;
            for (int64_t f = 0; c.kind != RESIDUALS && f < c.others; f++) {
                const int32_t unknown = e.codes[place * c.others + f];
                by_unknown[unknown] += weighted;
                if (c.kind == RIGHT_SIDE) diagonal[unknown] += w * ((total - w) * share);
            }
        }
        mean += origin;
        if (c.kind != PRODUCT) group_squares += total * mean * mean;
        if (c.kind == RESIDUALS) s.means[g * s.stride] += mean;
    }
    squares[FR_FOUND_SQUARES] += found, squares[FR_GIVEN_SQUARES] += found + group_squares;
}

FR_INLINE void with_rows(pass_kind kind, int64_t others, const fr_sweep *s, int64_t task,
                         double *sum) {
    const bool scattered = kind != PRODUCT && s->effects->order;
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type == !!s->weights + 2 * scattered)
            sweep_groups((shape){kind, others, type & 1, type & 2}, s, task, sum);
    }
}

FR_INLINE void with_shape(pass_kind kind, const fr_sweep *s, int64_t task, double *sum) {
    switch (s->effects->others) {
    case 1: with_rows(kind, 1, s, task, sum); break;
    case 2: with_rows(kind, 2, s, task, sum); break;
    default: with_rows(kind, s->effects->others, s, task, sum);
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

const fr_sweep_kernels FR_KERNELS(fr_sweeps) = {right_side, product, residuals};
