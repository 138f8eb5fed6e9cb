#include "linalg/kernels.h"
#include "linalg/tile.h"

#include <math.h>

typedef enum { DOT, ABSOLUTE_DOT, SUM, LARGEST } reduction;

FR_INLINE vec combine(reduction kind, vec total, vec x, vec y) {
    if (kind == ABSOLUTE_DOT) return total + vabs(x * y);
    return kind == DOT ? vfma(x, y, total) : kind == SUM ? total + x : vmax(vabs(x), total);
}

FR_INLINE double reduce(reduction kind, const double *x, const double *y, int64_t count) {
    vec totals[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        FR_UNROLL for (int v = 0; v < 4; v++) {
            totals[v] =
                combine(kind, totals[v], vload(x + i + v * LANES), vload(y + i + v * LANES));
        }
    }
    for (; i + LANES <= count; i += LANES)
        totals[0] = combine(kind, totals[0], vload(x + i), vload(y + i));
    for (; i < count; i++) totals[1] = combine(kind, totals[1], (vec){x[i]}, (vec){y[i]});
    if (kind != LARGEST) return vsum((totals[0] + totals[1]) + (totals[2] + totals[3]));
    return vlargest(vmax(vmax(totals[0], totals[1]), vmax(totals[2], totals[3])));
}

static double dot(const double *x, const double *y, int64_t count) {
    return reduce(DOT, x, y, count);
}
static double absolute_dot(const double *x, const double *y, int64_t count) {
    return reduce(ABSOLUTE_DOT, x, y, count);
}
static double sum(const double *x, int64_t count) { return reduce(SUM, x, x, count); }
static double largest(const double *x, int64_t count) { return reduce(LARGEST, x, x, count); }

static void widen(const uint8_t *restrict from, double *restrict to, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i];
}

static void scale(double a, const double *x, double *y, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) vstore(y + i, a * vload(x + i));
    for (; i < count; i++) y[i] = a * x[i];
}

static void standardise(double shift, double a, double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) x[i] = (x[i] - shift) * a;
}

static void transpose(const double *from, int64_t from_ld, double *to, int64_t to_ld, int64_t rows,
                      int64_t columns) {
    const int64_t bottom = rows / LANES * LANES, right = columns / LANES * LANES;
    for (int64_t j = 0; j < right; j += LANES) {
        for (int64_t i = 0; i < bottom; i += LANES) {
            vec square[LANES];
            FR_UNROLL for (int k = 0; k < LANES; k++) square[k] =
                vload(from + (i + k) * from_ld + j);
            vtranspose(square);
            FR_UNROLL for (int k = 0; k < LANES; k++) vstore(to + (j + k) * to_ld + i, square[k]);
        }
    }
    for (int64_t j = 0; j < columns; j++) {
        for (int64_t i = j < right ? bottom : 0; i < rows; i++)
            to[j * to_ld + i] = from[i * from_ld + j];
    }
}

static void axpy(double a, const double *x, double *y, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) vstore(y + i, vfma(vset(a), vload(x + i), vload(y + i)));
    for (; i < count; i++) y[i] += a * x[i];
}

/* Several rows at a time share the loads and stores of y, and keep more loads in flight. */
FR_INLINE void add_together(int rows, const double *const *row, const double *weight, double *y,
                            int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec sum = vload(y + i);
        FR_UNROLL for (int k = 0; k < rows; k++) sum =
            vfma(vset(weight[k]), vload(row[k] + i), sum);
        vstore(y + i, sum);
    }
    for (; i < count; i++) {
        for (int k = 0; k < rows; k++) y[i] += weight[k] * row[k][i];
    }
}

static void add_rows(const double *a, int64_t ld, const double *v, int64_t rows, double *y,
                     int64_t count) {
    enum { TOGETHER = 8 };
    const double *row[TOGETHER];
    double weight[TOGETHER];
    int found = 0;
    for (int64_t r = 0; r < rows; r++) {
        row[found] = a + r * ld, weight[found] = v[r];
        found += v[r] != 0;
        if (found == TOGETHER) add_together(TOGETHER, row, weight, y, count), found = 0;
    }
    FR_UNROLL for (int left = 1; left < TOGETHER; left++) {
        if (found == left) add_together(left, row, weight, y, count);
    }
}

static void dot_rows(const double *a, int64_t ld, const double *x, int64_t count, double *out) {
    vec sums[FR_PAD] = {0};
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        FR_UNROLL for (int i = 0; i < FR_PAD; i++) sums[i] =
            vfma(vload(a + i * ld + j), vload(x + j), sums[i]);
    }
    FR_UNROLL for (int i = 0; i < FR_PAD; i += LANES) vstore(out + i, vsum_each(sums + i));
    for (; j < count; j++) {
        for (int i = 0; i < FR_PAD; i++) out[i] += a[i * ld + j] * x[j];
    }
}

/* Covers the rows from i on with tiles of `rows`, as far as they fit, and returns the next row. */
FR_INLINE int64_t product_rows(int rows, int vectors, const fr_product *p, int64_t i, int64_t j,
                               tile_fetch *fetch) {
    for (; i + rows <= p->rows; i += rows) {
        tile_operand a = {p->a + i * p->a_row, p->a_row, LANES * p->a_row, p->a_depth};
        tile_operand b = {p->b + j, 1, LANES, p->b_depth};
        tile_product(false, rows, vectors, a, b, p->depth, p->sign, p->c + i * p->c_row + j,
                     p->c_row, rows >= TILE_ROWS ? fetch : NULL);
        if (rows >= TILE_ROWS) fetch->at += fetch->step * (uintptr_t)p->depth;
    }
    return i;
}

FR_INLINE void product_strip(int vectors, const fr_product *p, int64_t j, tile_fetch *fetch) {
    int64_t i = vectors == 1 ? product_rows(2 * TILE_ROWS, vectors, p, 0, j, fetch) : 0;
    i = product_rows(TILE_ROWS, vectors, p, i, j, fetch);
    product_rows(1, vectors, p, product_rows(2, vectors, p, i, j, fetch), j, fetch);
}

static void product(const fr_product *p) {
    tile_fetch fetch = {(uintptr_t)p->c, 0};
    if (p->fetch_bytes) {
        const int64_t height = p->columns <= LANES ? 2 * TILE_ROWS : TILE_ROWS;
        const int64_t tiles = p->rows / height * fr_ceil_div(p->columns, TILE_VECTORS * LANES);
        const int64_t step = fr_ceil_div((int64_t)p->fetch_bytes, fr_max(1, tiles * p->depth));
        fetch = (tile_fetch){p->fetch, (uintptr_t)fr_min(step, 64)};
    }
    for (int64_t j = 0; j < p->columns;) {
        int64_t left = fr_ceil_div(p->columns - j, LANES);
        int64_t vectors = left == 4 ? 2 : fr_min(left, TILE_VECTORS);
        if (vectors == 1) product_strip(1, p, j, &fetch);
        if (vectors == 2) product_strip(2, p, j, &fetch);
        if (vectors == 3) product_strip(3, p, j, &fetch);
        j += vectors * LANES;
    }
}

/* Applies I - tau [1; v][1; v]' to a strip of [top; block], but for its first `skip` columns. */
FR_INLINE void reflect(int vectors, double *top, double *block, int64_t rows, int64_t ld,
                       const double *v, double tau, int64_t skip) {
    vec w[6];
    FR_UNROLL for (int k = 0; k < vectors; k++) w[k] = vset(0);
    for (int64_t i = 0; i < rows; i++) {
        FR_UNROLL for (int k = 0; k < vectors; k++) {
            w[k] = vfma(vset(v[i]), vload(block + i * ld + k * LANES), w[k]);
        }
    }
    FR_UNROLL for (int k = 0; k < vectors; k++) {
        w[k] = vkeep(~vfirst(skip - k * LANES), (w[k] + vload(top + k * LANES)) * -tau);
        vadd_to(top + k * LANES, w[k]);
    }
    for (int64_t i = 0; i < rows; i++) {
        FR_UNROLL for (int k = 0; k < vectors; k++) {
            double *at = block + i * ld + k * LANES;
            vstore(at, vfma(vset(v[i]), w[k], vload(at)));
        }
    }
}

static void qr_update(double *r, double *block, int64_t rows, int64_t ld, int64_t first,
                      int64_t pivots, int64_t width) {
    double v[FR_QR_ROWS];
    for (int64_t j = first; j < pivots; j++) {
        for (int64_t i = 0; i < rows; i++) v[i] = block[i * ld + j];
        double below = dot(v, v, rows);
        if (below < 1e-290) continue; /* an underflowed norm gives no orthogonal reflection */
        double *top = r + j * ld, alpha = top[j];
        double beta = -copysign(sqrt(alpha * alpha + below), alpha), tau = (beta - alpha) / beta;
        scale(1 / (alpha - beta), v, v, rows);
        top[j] = beta;
        for (int64_t k = (j + 1) / LANES * LANES; k < width;) {
            int64_t left = fr_ceil_div(width - k, LANES), skip = j + 1 - k;
            int64_t vectors = left >= 6 ? 6 : left >= 4 ? 4 : left;
            if (vectors == 6) reflect(6, top + k, block + k, rows, ld, v, tau, skip);
            if (vectors == 4) reflect(4, top + k, block + k, rows, ld, v, tau, skip);
            if (vectors == 3) reflect(3, top + k, block + k, rows, ld, v, tau, skip);
            if (vectors == 2) reflect(2, top + k, block + k, rows, ld, v, tau, skip);
            if (vectors == 1) reflect(1, top + k, block + k, rows, ld, v, tau, skip);
            k += vectors * LANES;
        }
    }
}

const fr_linalg_kernels FR_KERNELS(fr_linalg) = {
    dot,       absolute_dot, sum,      largest,  widen,   scale,    standardise,
    transpose, axpy,         add_rows, dot_rows, product, qr_update};
