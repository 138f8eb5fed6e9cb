/* Vector and matrix kernels for one thread. Matrices are row-major.
 *
 * The engine has its own because BLAS may not be called from a worker thread, and because a BLAS
 * pool's idle workers spin against the engine's between the passes of a fit. */
#ifndef FR_LINALG_KERNELS_H
#define FR_LINALG_KERNELS_H

#include "simd/isa.h"

/* C[i][j] += sign * sum over d of A[i a_row + d a_depth] B[d b_depth + j].
 * The rows of B and C must be padded to FR_PAD: the padding may be computed too. */
typedef struct {
    int64_t rows, columns, depth;
    double sign;
    const double *a;
    int64_t a_row, a_depth;
    const double *b;
    int64_t b_depth;
    double *c;
    int64_t c_row;
    uintptr_t fetch,
        fetch_bytes; /* optional: memory to prefetch meanwhile, as far as time allows */
} fr_product;

typedef struct {
    double (*dot)(const double *x, const double *y, int64_t count);
    /* the sum of |x y| */
    double (*absolute_dot)(const double *x, const double *y, int64_t count);
    double (*sum)(const double *x, int64_t count);
    /* max |x| */
    double (*largest)(const double *x, int64_t count);
    void (*widen)(const uint8_t *from, double *to, int64_t count);
    /* y = a x; they may be the same array. */
    void (*scale)(double a, const double *x, double *y, int64_t count);
    /* x = (x - shift) a */
    void (*standardise)(double shift, double a, double *x, int64_t count);
    /* to[j][i] = from[i][j] for i < rows and j < columns */
    void (*transpose)(const double *from, int64_t from_ld, double *to, int64_t to_ld, int64_t rows,
                      int64_t columns);
    /* y += a x */
    void (*axpy)(double a, const double *x, double *y, int64_t count);
    /* y += the sum over i < rows of v[i] times row i of a, which is skipped where v[i] is zero. */
    void (*add_rows)(const double *a, int64_t ld, const double *v, int64_t rows, double *y,
                     int64_t count);
    /* out[i] = row i of a times x, for FR_PAD rows */
    void (*dot_rows)(const double *a, int64_t ld, const double *x, int64_t count, double *out);
    void (*product)(const fr_product *product);
    /* Householder reflections that turn [R; block] into [R; 0] in the columns first..pivots-1,
     * carrying the other columns up to `width` along. R is upper triangular. Both have rows of
     * `ld` doubles, padded; the block, of at most FR_QR_ROWS rows, is overwritten. */
    void (*qr_update)(double *r, double *block, int64_t rows, int64_t ld, int64_t first,
                      int64_t pivots, int64_t width);
} fr_linalg_kernels;

enum { FR_QR_ROWS = 64 };

FR_DECLARE_KERNELS(fr_linalg_kernels, fr_linalg)

static inline double fr_dot(const double *x, const double *y, int64_t count) {
    return fr_linalg()->dot(x, y, count);
}

/* The Euclidean length of x, also where its squares are beyond double. */
static inline double fr_length(const double *x, int64_t count) {
    const double squares = fr_dot(x, x, count);
    if (squares > 0x1p-900 && squares < 0x1p900) return __builtin_sqrt(squares);
    double length = 0;
    for (int64_t i = 0; i < count; i++) length = __builtin_hypot(length, x[i]);
    return length;
}

static inline void fr_axpy(double a, const double *x, double *y, int64_t count) {
    fr_linalg()->axpy(a, x, y, count);
}

/* The fr_product with these fields. */
static inline void fr_multiply(double sign, const double *a, int64_t a_row, int64_t a_depth,
                               const double *b, int64_t b_depth, double *c, int64_t c_row,
                               int64_t rows, int64_t columns, int64_t depth) {
    fr_linalg()->product(
        &(fr_product){rows, columns, depth, sign, a, a_row, a_depth, b, b_depth, c, c_row, 0, 0});
}

static inline void fr_copy(const double *from, double *to, int64_t count) {
    __builtin_memcpy(to, from, (size_t)count * sizeof *to);
}

static inline void fr_zero(double *x, int64_t count) {
    __builtin_memset(x, 0, (size_t)count * sizeof *x);
}

static inline void fr_scale(double a, const double *x, double *y, int64_t count) {
    fr_linalg()->scale(a, x, y, count);
}

/* A padded row length that keeps the rows of a matrix in different cache sets. */
static inline int64_t fr_leading(int64_t columns) { return fr_padded(columns) | FR_PAD; }

#endif
