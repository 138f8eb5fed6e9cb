/* How the dense kernels read a block: in place where they can, and otherwise from a copy.
 *
 * Either way they see whole vectors of rows, and may read a row up to its padded width, so none
 * of them has code for ragged edges. What lies past the last column is masked, not trusted. */
#ifndef FR_DENSE_VIEW_H
#define FR_DENSE_VIEW_H

#include "design/design.h"
#include "simd/vector.h"

/* Walks the next block a cache line at a time, so that it loads while this one is worked on. */
typedef struct {
    uintptr_t at, run_end, run_bytes, stride;
    int64_t runs;
    const int64_t *starts; /* if not NULL, where the runs start, in units of `stride` */
} prefetcher;

FR_INLINE void prefetch(prefetcher *p, int64_t lines) {
    for (; lines > 0 && p->runs; lines--) {
        __builtin_prefetch((const void *)p->at, 0, 2);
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

/* Stands at the start of the block's scratch. */
typedef struct {
    const void *values;
    int64_t stride, columns;
    const int64_t *column_starts; /* optional, in place of the stride between columns */
    bool single, by_column;
    bool centred; /* `work` holds d, row by row */
    prefetcher next;
    int64_t next_lines;
    double *work; /* the scratch that is left */
} dense_view;

static inline dense_view *view_of(const fr_block *block) { return (dense_view *)block->scratch; }

FR_INLINE int64_t column_start(const dense_view *view, int64_t j) {
    return view->column_starts ? view->column_starts[j] : j * view->stride;
}

/* Calls kernel(single, by_column, ...) with the view's layout as constants. */
#define WITH_LAYOUT(view, kernel, ...)                                                             \
    ((view)->by_column                                                                             \
         ? ((view)->single ? kernel(true, true, __VA_ARGS__) : kernel(false, true, __VA_ARGS__))   \
         : ((view)->single ? kernel(true, false, __VA_ARGS__)                                      \
                           : kernel(false, false, __VA_ARGS__)))

/* The square of LANES rows and columns at (i, j), a vector for each row or for each column. */
FR_INLINE void load_square(bool single, bool by_column, bool want_columns, const dense_view *view,
                           int64_t i, int64_t j, vec square[LANES]) {
    FR_UNROLL for (int k = 0; k < LANES; k++) {
        int64_t at = by_column ? column_start(view, fr_min(j + k, view->columns - 1)) + i
                               : (i + k) * view->stride + j;
        square[k] = vload_as(view->values, at, single);
    }
    if (by_column != want_columns) vtranspose(square);
}

enum { THIN_COLUMNS = 3 }; /* up to which a Gram matrix has a kernel of its own */
enum { SQUARE_LINES = (LANES * LANES + 7) / 8 };

/* out[i ld + j - first] = d[i][j] scale[j] factor[i] for `count` columns from `first`, in whole
 * vectors, as float if `narrow`. `scale` and `factor` may be NULL. */
FR_INLINE void pack_columns(bool single, bool by_column, bool narrow, const fr_block *block,
                            const double *scale, const double *factor, int64_t first, int64_t count,
                            void *out, int64_t ld) {
    const dense_view view = *view_of(block);
    const int64_t rows = block->ld;
    for (int64_t j = first; j < first + count; j += LANES) {
        vec shift = vload(block->frame->shift + j), unit = scale ? vload(scale + j) : vset(1);
        vmask inside = vfirst(view.columns - j);
        for (int64_t i = 0; i < rows; i += LANES) {
            vec square[LANES];
            load_square(single, by_column, false, &view, i, j, square);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                vec row = vkeep(inside, (square[k] - shift) * unit);
                if (factor) row *= factor[i + k];
                vstore_as(out, (i + k) * ld + j - first, row, narrow);
            }
        }
    }
}

void FR_KERNELS(fr_dense_gram)(fr_block *block, const fr_gram *gram, double *sum);
void FR_KERNELS(fr_dense_scores)(fr_block *block, const double *coef, const double *intercept,
                                 int64_t scores, double *z);
void FR_KERNELS(fr_dense_transposed)(fr_block *block, const double *v, int64_t scores, double *sum);
void FR_KERNELS(fr_dense_squares)(fr_block *block, const double *v, int64_t scores, double *sum);
void FR_KERNELS(fr_dense_rows)(fr_block *block, const double *factor, double *out, int64_t ld);

#endif
