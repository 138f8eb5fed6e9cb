#include "groups/panel.h"
#include "design/formats.h"
#include "groups/small_system.h"
#include "linalg/kernels.h"

enum { ROWS_AHEAD = 24 }; /* prefetched, to cover the latency of memory */
/* A fit that needs more than these is in trouble, which the engine can diagnose. */
enum { MOST_ITERATIONS = 20, MOST_HALVINGS = 8 };
static const double GAP = 1e-10; /* relative, before the last step, which squares it */
/* A Newton step that moves no linear predictor further than this proves a finite optimum close by.
 */
static const double LAST_CHANGE = 1e-4;

FR_INLINE void load_rows(bool float32, const fr_panel *p, const fr_design *design, int64_t more) {
    const fr_design x = *design;
    const int64_t ld = fr_leading(x.rows), item = float32 ? 4 : 8, bytes = x.columns * item;
    double *out = p->columns + ld;
    for (int64_t i = 0; i < x.rows; i += LANES) {
        int64_t at[LANES];
        FR_UNROLL for (int k = 0; k < LANES; k++) {
            at[k] = fr_stored_row(&x, fr_min(i + k, x.rows - 1)) * x.row_stride;
            const int64_t ahead = fr_stored_row(&x, fr_min(i + k + ROWS_AHEAD, x.rows + more - 1));
            const char *row = (const char *)x.values + ahead * x.row_stride * item;
            for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(row + byte);
            __builtin_prefetch(row + bytes - 1);
        }
        int64_t j = 0;
        for (; j + LANES <= x.columns; j += LANES) {
            vec square[LANES];
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                square[k] = vload_as(x.values, at[k] + j, float32);
            }
            vtranspose(square);
            FR_UNROLL for (int k = 0; k < LANES; k++) vstore(out + (j + k) * ld + i, square[k]);
        }
        for (; j < x.columns; j++) {
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                out[j * ld + i + k] = fr_value_at(x.values, at[k] + j, float32);
            }
        }
    }
}

FR_INLINE void load_columns(bool float32, const fr_panel *p, const fr_design *design,
                            int64_t more) {
    const fr_design x = *design;
    for (int64_t j = 0; j < x.columns; j++) {
        const char *column = (const char *)x.values + fr_column_start(&x, j) * (float32 ? 4 : 8);
        double *out = p->columns + (1 + j) * fr_leading(x.rows);
        for (int64_t i = 0; i < x.rows; i++) {
            const int64_t ahead = fr_stored_row(&x, fr_min(i + 2 * ROWS_AHEAD, x.rows + more - 1));
            __builtin_prefetch(column + ahead * x.row_stride * (float32 ? 4 : 8));
            out[i] = fr_value_at(column, fr_stored_row(&x, i) * x.row_stride, float32);
        }
    }
}

static void load(const fr_panel *p, const fr_design *x, int64_t more) {
    const int64_t ld = fr_leading(p->rows);
    /* Rows are loaded in whole vectors, and the rest of the padding must be finite too. */
    for (int64_t j = 1; j < p->width; j++)
        fr_zero(p->columns + j * ld + fr_padded(p->rows) - FR_PAD, FR_PAD);
    if (x->column_stride == 1 && !x->column_starts)
        x->float32 ? load_rows(true, p, x, more) : load_rows(false, p, x, more);
    else
        x->float32 ? load_columns(true, p, x, more) : load_columns(false, p, x, more);
}

/* A panel whose columns are centred. */
typedef struct {
    const fr_panel *p;
    int64_t count, ld; /* padded rows; between columns */
    int64_t anchor;    /* a row of positive weight */
    small_system system;
} centred;

/* Subtracts the weighted mean, which leaves exact zeros in a constant column. Rows without weight
 * become zero, or NaN if they were not finite. Returns the largest size that is left. */
FR_INLINE double centre_column(const centred *s, const double *from, double *to, double *shift) {
    const double *weight = s->p->weight;
    const int64_t count = s->count;
    *shift = 0;
    if (s->p->intercept) {
        const double first = from[s->anchor];
        vec sum[2] = {0};
        for (int64_t i = 0; i < count; i += FR_PAD) {
            FR_UNROLL for (int k = 0; k < FR_PAD / LANES; k++) {
                const int64_t at = i + k * LANES;
                sum[k % 2] = vfma(vload(weight + at), vload(from + at) - first, sum[k % 2]);
            }
        }
        *shift = first + vsum(sum[0] + sum[1]) / s->p->total;
    }
    const vec middle = vset(*shift);
    vec largest = vset(0);
    for (int64_t i = 0; i < count; i += LANES) {
        vec d = (vload(from + i) - middle) * vkeep((vmask)(vload(weight + i) > 0.0), vset(1));
        vstore(to + i, d);
        largest = vmax(vabs(d), largest);
    }
    return vlargest(largest);
}

static void centre(const fr_panel *p, centred *s) {
    s->p = p, s->count = fr_padded(p->rows), s->ld = fr_leading(p->rows);
    s->system.width = p->width, s->system.stride = fr_round_up(p->width, LANES);
    s->system.matrix = p->matrix, s->system.alpha = p->alpha, s->system.rounding = p->rounding;
    for (s->anchor = 0; !(p->weight[s->anchor] > 0);) s->anchor++;
    s->system.shift[0] = 0, s->system.radius[0] = p->intercept;
    for (int64_t i = 0; i < s->count; i += LANES) vstore(p->columns + i, vset(p->intercept));
    for (int64_t j = 1; j < s->p->width; j++) {
        double *column = p->columns + j * s->ld;
        s->system.radius[j] = centre_column(s, column, column, s->system.shift + j);
    }
}

/* out[r][j] = sum over i of u_r[i] column_j[i], for LANES columns from `first`. With `weight`,
 * u_r is weight times the r-th of `vectors`. */
FR_INLINE void products(int rows, const centred *s, const double *const *vectors,
                        const double *weight, int64_t first, double *out) {
    const double *column[LANES];
    vec sums[2][LANES] = {0};
    FR_UNROLL for (int k = 0; k < LANES; k++) {
        column[k] = s->p->columns + fr_min(first + k, s->p->width - 1) * s->ld;
    }
    for (int64_t i = 0; i < s->count; i += LANES) {
        FR_UNROLL for (int r = 0; r < rows; r++) {
            vec u = vload(vectors[r] + i);
            if (weight) u *= vload(weight + i);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                sums[r][k] = vfma(u, vload(column[k] + i), sums[r][k]);
            }
        }
    }
    FR_UNROLL for (int r = 0; r < rows; r++) {
        vstore(out + r * s->system.stride + first,
               vkeep(vfirst(s->p->width - first), vsum_each(sums[r])));
    }
}

/* out = the columns' products with v, which is weighted already. */
static void transposed(const centred *s, const double *v, double *out) {
    for (int64_t j = 0; j < s->p->width; j += LANES) products(1, s, &v, NULL, j, out);
}

/* z = base + sign (the columns times coef); `base` may be NULL. */
FR_INLINE void linear_predictor(const centred *s, const double *base, double sign,
                                const double *coef, double *z) {
    enum { VECTORS = FR_PAD / LANES };
    for (int64_t i = 0; i < s->count; i += FR_PAD) {
        vec sum[VECTORS] = {0};
        for (int64_t j = 0; j < s->p->width; j++) {
            FR_UNROLL for (int k = 0; k < VECTORS; k++) {
                const double *column = s->p->columns + j * s->ld;
                sum[k] = vfma(vset(coef[j]), vload(column + i + k * LANES), sum[k]);
            }
        }
        FR_UNROLL for (int k = 0; k < VECTORS; k++) {
            const int64_t at = i + k * LANES;
            vstore(z + at, base ? vload(base + at) + sign * sum[k] : sign * sum[k]);
        }
    }
}

/* The weighted Gram matrix with the penalty. False if it came near overflow or underflow. */
static bool form_matrix(centred *s, const double *weight) {
    const int64_t width = s->p->width, stride = s->system.stride;
    double *a = s->p->matrix;
    for (int64_t i = 0; i < width; i += 2) {
        const double *pair[] = {s->p->columns + i * s->ld,
                                s->p->columns + fr_min(i + 1, width - 1) * s->ld};
        for (int64_t j = i / LANES * LANES; j < width; j += LANES)
            products(2, s, pair, weight, j, a + i * stride);
    }
    for (int64_t i = 0; i < width; i++) {
        for (int64_t j = 0; j < i / LANES * LANES; j++) a[i * stride + j] = a[j * stride + i];
    }
    return add_penalty(&s->system);
}

/* v = weight * from. Returns the weighted norm of `from`. */
static double weigh(const centred *s, const double *from, double *v) {
    vec squares = vset(0);
    for (int64_t i = 0; i < s->count; i += LANES) {
        const vec value = vload(from + i), weighted = value * vload(s->p->weight + i);
        squares = vfma(value, weighted, squares);
        vstore(v + i, weighted);
    }
    return sqrt(vsum(squares));
}

/* The normal equations, which are inverted already, and one step of refinement. */
static bool solve_target(centred *s, int64_t target, double *coef) {
    const fr_panel *p = s->p;
    double right[FR_PANEL_WIDTH], x[FR_PANEL_WIDTH], y_shift;
    double *y = p->columns + p->width * s->ld, *r = y + s->ld;
    if (p->targets > 1) {
        fr_zero(y + s->count - FR_PAD, FR_PAD);
        for (int64_t i = 0; i < p->rows; i++) y[i] = p->y[i * p->targets + target];
    }
    const double y_radius = centre_column(s, p->targets > 1 ? y : p->y, y, &y_shift);
    const double y_norm = weigh(s, y, r);
    if (!(y_norm < sqrt(LARGEST_SUM) && (y_norm > 1 / sqrt(LARGEST_SUM) || y_radius == 0)))
        return false;
    transposed(s, r, right);
    solve(&s->system, right, x);

    linear_predictor(s, y, -1, x, r);
    const double residual = weigh(s, r, r);
    transposed(s, r, right);
    return refine(&s->system, x, right, (refinement){y_shift, y_norm, residual, 1, 1}, coef);
}

static bool least_squares(const fr_panel *p, double *coef) {
    centred s;
    centre(p, &s);
    if (!form_matrix(&s, p->weight) || !invert(&s.system)) return false;
    for (int64_t k = 0; k < p->targets; k++) {
        if (!solve_target(&s, k, coef + k * p->width)) return false;
    }
    return true;
}

/* The best intercept without slopes, or near it. False if the loss needs the engine's care. */
static bool start(const centred *s, fr_family family, double *x) {
    const fr_panel *p = s->p;
    double *wy = p->columns + s->p->width * s->ld, norm = weigh(s, p->y, wy);
    double mean = fr_linalg()->sum(wy, s->count) / p->total;
    const fr_loss_traits traits = family.loss->start(family, &mean, norm * norm / p->total);
    if (p->offset) mean -= fr_dot(p->weight, p->offset, s->count) / p->total;
    fr_zero(x, s->system.stride);
    if (p->intercept) x[0] = mean;
    return !traits.boundary && !traits.nonconvex && !traits.unbounded &&
           traits.lowest == traits.highest;
}

/* Newton's method, halving any step that does not descend. */
static bool newton(const fr_panel *p, fr_family family, double *coef, int64_t *iterations) {
    centred s;
    double x[FR_PANEL_WIDTH], gradient[FR_PANEL_WIDTH], step[FR_PANEL_WIDTH], before = INFINITY;
    centre(p, &s);
    if (!start(&s, family, x)) return false;
    double *z = p->columns + p->width * s.ld, *curvature = z + s.ld;
    const fr_loss_rows rows = {.count = s.count,
                               .y = p->y,
                               .weight = p->weight,
                               .weighted = p->weighted || p->rows < s.count,
                               .family = family};
    const int64_t limit = fr_min(*iterations, MOST_ITERATIONS);
    for (int64_t done = 0, halvings = 0; done < limit;) {
        linear_predictor(&s, p->offset, 1, x, z);
        double value = family.loss->evaluate(&rows, z, curvature);
        for (int64_t j = 1; j < p->width; j++) value += p->alpha * x[j] * x[j] / 2;
        if (!(value < before)) {
            if (!done || ++halvings > MOST_HALVINGS) return false;
            for (int64_t j = 0; j < p->width; j++) x[j] -= step[j] /= 2;
            continue;
        }
        if (!form_matrix(&s, curvature) || !invert(&s.system)) return false;
        transposed(&s, z, gradient);
        for (int64_t j = 0; j < p->width; j++)
            gradient[j] = -gradient[j] - (j ? p->alpha * x[j] : 0);
        solve(&s.system, gradient, step);
        double gap = 0, change = 0;
        for (int64_t j = 0; j < p->width; j++)
            gap += gradient[j] * step[j] / 2, change += fabs(step[j]) * s.system.radius[j];
        done++;
        if (gap <= GAP * value && change <= LAST_CHANGE) {
            to_user(&s.system, x, step, 0, coef);
            *iterations = done;
            return rank_is_clear(&s.system, leverage_of(&s.system));
        }
        for (int64_t j = 0; j < p->width; j++) x[j] += step[j];
        before = value + 1e-13 * fabs(value); /* near the end, rounding hides the descent */
    }
    return false;
}

const fr_panel_kernels FR_KERNELS(fr_panels) = {load, least_squares, newton};
