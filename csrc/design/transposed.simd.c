#include "design/transposed.h"
#include "design/formats.h"
#include "simd/vector.h"

enum {
    GROUP = FR_TRANSPOSED_GROUP,
    ROW_RUN = 4096, /* entries of v, for some rows of contiguous columns, that fit the L1 cache */
    ROWS = 8,       /* of a row-major array that are added together */
    MOST_COLUMNS = 4,
};

/* Up to LANES items, and `rest` in the other lanes. Nothing past them is read. */
FR_INLINE vec load_some(bool float32, const void *values, int64_t at, int64_t count, vec rest) {
    for (int64_t i = 0; i < count; i++) rest[i] = fr_value_at(values, at + i, float32);
    return rest;
}

/* Left to itself, GCC loads the vector again for each product, and the loads then set the pace. */
FR_INLINE vec load_once(const double *from) {
    vec a = vload(from);
#ifdef X86
    __asm__("" : "+v"(a));
#endif
    return a;
}

/* Adds the rows first..end-1 of `columns` columns from j on, for 1 or LANES vectors. */
FR_INLINE void add_columns(bool float32, int count, int columns, const fr_transposed *p,
                           const double *const *v, int64_t j, int64_t first, int64_t end,
                           double sums[][FR_TRANSPOSED_STRIP], int64_t place) {
    vec tile[MOST_COLUMNS][LANES], shift[MOST_COLUMNS];
    int64_t start[MOST_COLUMNS], next[MOST_COLUMNS], i = first;
    const void *values = p->x->values;
    const int64_t item = float32 ? 4 : 8;
    FR_UNROLL for (int c = 0; c < columns; c++) {
        start[c] = fr_column_start(p->x, j + c), shift[c] = vset(p->standardisation->shift[j + c]);
        /* The columns that come next, which the CPU would fetch too late by itself. */
        next[c] = fr_column_start(p->x, fr_min(j + c + columns, p->x->columns - 1));
        FR_UNROLL for (int k = 0; k < count; k++) tile[c][k] = vset(0);
    }
    for (; i + LANES <= end; i += LANES) {
        vec d[MOST_COLUMNS];
        FR_UNROLL for (int c = 0; c < columns; c++) {
            __builtin_prefetch(
                (const void *)((uintptr_t)values + (uintptr_t)((next[c] + i) * item)), 0, 2);
            d[c] = vload_as(values, start[c] + i, float32) - shift[c];
        }
        FR_UNROLL for (int k = 0; k < count; k++) {
            const vec along = load_once(v[k] + i);
            FR_UNROLL for (int c = 0; c < columns; c++) tile[c][k] = vfma(d[c], along, tile[c][k]);
        }
    }
    FR_UNROLL for (int c = 0; c < columns; c++) {
        if (i < end) {
            const vec d = load_some(float32, values, start[c] + i, end - i, shift[c]) - shift[c];
            FR_UNROLL for (int k = 0; k < count; k++) tile[c][k] =
                vfma(d, vload(v[k] + i), tile[c][k]);
        }
        const vec totals = count == 1 ? vset(vsum(tile[c][0])) : vsum_each(tile[c]);
        FR_UNROLL for (int k = 0; k < count; k++) sums[k][place + c] += totals[k];
    }
}

FR_INLINE void down_columns(bool float32, int count, const fr_transposed *p, const double *const *v,
                            int64_t left, int64_t right, double sums[][FR_TRANSPOSED_STRIP]) {
    /* A tile is sized to the registers. */
    const int columns = count == 1 ? MOST_COLUMNS : 3, vectors = count == 1 ? 1 : LANES;
    for (int64_t first = 0; first < p->x->rows; first += ROW_RUN / count) {
        const int64_t end = fr_min(first + ROW_RUN / count, p->x->rows);
        int64_t j = left;
        for (; j + columns <= right; j += columns) {
            for (int k = 0; k < count; k += vectors)
                add_columns(float32, vectors, columns, p, v + k, j, first, end, sums + k, j - left);
        }
        for (; j < right; j++) {
            for (int k = 0; k < count; k += vectors)
                add_columns(float32, vectors, 1, p, v + k, j, first, end, sums + k, j - left);
        }
    }
}

FR_INLINE void along_rows(bool float32, int count, const fr_transposed *p, const double *const *v,
                          int64_t left, int64_t right, double sums[][FR_TRANSPOSED_STRIP]) {
    const fr_design *x = p->x;
    const int64_t item = float32 ? 4 : 8;
    for (int64_t i = 0; i < x->rows; i += ROWS) {
        /* Past the last row v is zero, and that row stands in. */
        int64_t start[ROWS], next[ROWS];
        for (int r = 0; r < ROWS; r++) {
            start[r] = fr_stored_row(x, fr_min(i + r, x->rows - 1)) * x->row_stride;
            next[r] = fr_stored_row(x, fr_min(i + ROWS + r, x->rows - 1)) * x->row_stride;
        }
        for (int64_t j = left; j < right; j += LANES) {
            const vec shift = vload(p->standardisation->shift + j);
            vec d[ROWS];
            FR_UNROLL for (int r = 0; r < ROWS; r++) {
                __builtin_prefetch((const char *)x->values + (next[r] + j) * item, 0, 2);
                d[r] = j + LANES <= right
                           ? vload_as(x->values, start[r] + j, float32)
                           : load_some(float32, x->values, start[r] + j, right - j, shift);
                d[r] -= shift;
            }
            FR_UNROLL for (int k = 0; k < count; k++) {
                vec sum = vload(sums[k] + j - left);
                FR_UNROLL for (int r = 0; r < ROWS; r++) sum = vfma(d[r], vset(v[k][i + r]), sum);
                vstore(sums[k] + j - left, sum);
            }
        }
    }
}

FR_INLINE void multiply(bool float32, int count, const fr_transposed *p, const double *const *v,
                        int64_t left, int64_t right, double sums[][FR_TRANSPOSED_STRIP]) {
    for (int k = 0; k < count; k++)
        memset(sums[k], 0, (size_t)fr_padded(right - left) * sizeof(double));
    if (p->x->row_stride == 1)
        down_columns(float32, count, p, v, left, right, sums);
    else
        along_rows(float32, count, p, v, left, right, sums);
}

static void strip(const fr_transposed *p, int64_t left, int64_t right) {
    _Alignas(64) double sums[GROUP][FR_TRANSPOSED_STRIP];
    for (int64_t first = 0; first < p->count; first += GROUP) {
        const int64_t count = fr_min(GROUP, p->count - first);
        const double *v[GROUP]; /* a short group repeats its last vector */
        for (int64_t k = 0; k < GROUP; k++) v[k] = p->v + (first + fr_min(k, count - 1)) * p->ld;
        if (p->x->float32)
            count == 1 ? multiply(true, 1, p, v, left, right, sums)
                       : multiply(true, GROUP, p, v, left, right, sums);
        else
            count == 1 ? multiply(false, 1, p, v, left, right, sums)
                       : multiply(false, GROUP, p, v, left, right, sums);
        for (int64_t k = 0; k < count; k++)
            memcpy(p->out + (first + k) * p->out_ld + left, sums[k],
                   (size_t)(right - left) * sizeof(double));
    }
}

const fr_transposed_kernels FR_KERNELS(fr_dense_transposer) = {strip};
