/* How the dense kernels read a block: in place where they can, and otherwise from a copy.
 *
 * Either way they see whole vectors of rows, and may read a row up to its padded width, so none
 * of them has code for ragged edges. What lies past the last column is masked, not trusted. */
#ifndef FR_DESIGN_DENSE_VIEW_H
#define FR_DESIGN_DENSE_VIEW_H

#include "design/design.h"
#include "simd/vector.h"

/* Walks the next block a cache line at a time, so that it loads while this one is worked on.
 * Each kernel that reads X in place walks all of it, even if another has: the CPU drops some
 * prefetches while it waits for memory. */
typedef struct {
    uintptr_t at, run_end, run_bytes, stride;
    int64_t runs;
    const int64_t *starts; /* if not NULL, where the runs start, in units of `stride` */
} prefetcher;

FR_INLINE void prefetch(prefetcher *p, int64_t lines) {
    if (__builtin_constant_p(lines) && p->runs && p->at + 64 * (uintptr_t)lines < p->run_end) {
        FR_UNROLL for (int k = 0; k < lines; k++)
            __builtin_prefetch((const void *)(p->at + 64 * k));
        p->at += 64 * (uintptr_t)lines;
        return;
    }
    for (; lines > 0 && p->runs; lines--) {
        __builtin_prefetch((const void *)p->at);
        p->at += 64;
        if (__builtin_expect(p->at >= p->run_end, 0)) {
            if (p->starts) {
                p->run_end += p->stride * (uintptr_t)(p->starts[1] - p->starts[0]);
                p->starts++;
            } else {
                p->run_end += p->stride;
            }
            p->at = (p->run_end - p->run_bytes) & ~(uintptr_t)63;
            p->runs--;
        }
    }
}

/* Takes about `lines` that lie together off the walk, and returns their bytes. */
FR_INLINE uintptr_t take_run(prefetcher *p, int64_t lines) {
    if (!p->runs) return 0;
    const uintptr_t bytes =
        64 * (uintptr_t)fr_min(lines, fr_ceil_div((int64_t)(p->run_end - p->at), 64));
    p->at += bytes - 64;
    prefetch(p, 1);
    return bytes;
}

/* Stands at the start of the block's scratch. */
typedef struct {
    const void *values;
    int64_t stride, columns;
    const int64_t *column_starts; /* optional, in place of the stride between columns */
    bool float32, by_column;
    bool centred; /* `work` holds d, row by row */
    prefetcher next;
    int64_t next_lines;
    double *work; /* the scratch that is left */
} dense_view;

static inline dense_view *view_of(const fr_block *block) { return (dense_view *)block->scratch; }

FR_INLINE int64_t column_start(const dense_view *view, int64_t j) {
    return view->column_starts ? view->column_starts[j] : j * view->stride;
}

/* Calls kernel(float32, by_column, ...) with the view's layout as constants. */
#define WITH_LAYOUT(view, kernel, ...)                                                             \
    ((view)->by_column                                                                             \
         ? ((view)->float32 ? kernel(true, true, __VA_ARGS__) : kernel(false, true, __VA_ARGS__))  \
         : ((view)->float32 ? kernel(true, false, __VA_ARGS__)                                     \
                            : kernel(false, false, __VA_ARGS__)))

/* The square of LANES rows and columns at (i, j), a vector for each row or for each column. */
FR_INLINE void load_square(bool float32, bool by_column, bool want_columns, const dense_view *view,
                           int64_t i, int64_t j, vec square[LANES]) {
    FR_UNROLL for (int k = 0; k < LANES; k++) {
        int64_t at = by_column ? column_start(view, fr_min(j + k, view->columns - 1)) + i
                               : (i + k) * view->stride + j;
        square[k] = vload_as(view->values, at, float32);
    }
    if (by_column != want_columns) vtranspose(square);
}

/* A packed strip of so many rows. The spare line keeps strips in different cache sets. */
static inline int64_t strip_doubles(int64_t rows) { return rows * LANES + FR_PAD; }

enum { THIN_COLUMNS = 3 }; /* up to which a Gram matrix has a kernel of its own */
/* Up to SLIM_COLUMNS it has another, with square tiles and long blocks. That pays only with vectors
 * of eight, for which the general tiles would be mostly padding or below the diagonal. */
enum { SLIM_COLUMNS = LANES == 8 ? 10 : THIN_COLUMNS, SLIM_TILE = 4, SLIM_ROWS = 240 };
enum { SQUARE_LINES = (LANES * LANES + 7) / 8 };

/* The cache lines in so many vectors of X, rounded up. */
FR_INLINE int lines_in(bool float32, int vectors) {
    return (vectors * LANES * (float32 ? 4 : 8) + 63) / 64;
}

/* Where packed values go: those of row i and the v-th vector of columns to i row + v vector. */
typedef struct {
    void *out;
    int64_t row, vector;
    const double *scale, *factor; /* of each column and of each row; either may be NULL */
} packing;

FR_INLINE void pack_square(bool float32, bool by_column, bool narrow, bool ragged,
                           const dense_view *view, const double *shift, packing to, int64_t i,
                           int64_t j) {
    const uint64_t lanes = narrow ? 2 * LANES : LANES;
    const int64_t at = (int64_t)((uint64_t)j / lanes) * to.vector + (int64_t)((uint64_t)j % lanes);
    vec square[LANES], centre = vload(shift + j), unit = to.scale ? vload(to.scale + j) : vset(1);
    load_square(float32, by_column, false, view, i, j, square);
    FR_UNROLL for (int k = 0; k < LANES; k++) {
        vec row = (square[k] - centre) * unit;
        if (ragged) row = vkeep(vfirst(view->columns - j), row);
        if (to.factor) row *= to.factor[i + k];
        vstore_as(to.out, at + (i + k) * to.row, row, narrow);
    }
}

/* Packs d[i][j] scale[j] factor[i] for the columns first..end-1, in whole vectors, as float if
 * `narrow`. It goes the way that the block lies in memory. */
FR_INLINE void pack_columns(bool float32, bool by_column, bool narrow, const fr_block *block,
                            packing to, int64_t first, int64_t end) {
    const dense_view view = *view_of(block);
    const double *shift = block->standardisation->shift;
    const int64_t rows = block->ld, whole = end / LANES * LANES;
    for (int64_t j = first; by_column && j < whole; j += LANES) {
        for (int64_t i = 0; i < rows; i += LANES)
            pack_square(float32, true, narrow, false, &view, shift, to, i, j);
    }
    for (int64_t i = 0; !by_column && i < rows; i += LANES) {
        for (int64_t j = first; j < whole; j += LANES)
            pack_square(float32, false, narrow, false, &view, shift, to, i, j);
    }
    for (int64_t i = 0; whole < end && i < rows; i += LANES)
        pack_square(float32, by_column, narrow, true, &view, shift, to, i, whole);
}

void FR_KERNELS(fr_dense_gram)(fr_block *block, const fr_gram *gram, double *sum);
void FR_KERNELS(fr_dense_linear_predictor)(fr_block *block, const double *coef,
                                           const double *intercept, int64_t outputs, double *z);
void FR_KERNELS(fr_dense_transposed)(fr_block *block, const double *v, int64_t outputs,
                                     double *sum);
void FR_KERNELS(fr_dense_squares)(fr_block *block, const double *v, int64_t outputs, double *sum);
void FR_KERNELS(fr_dense_rows)(fr_block *block, const double *factor, double *out, int64_t ld);

#endif
