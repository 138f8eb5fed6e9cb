/* The Gram matrix of a dense block. The block is packed into panels one register tile wide, each
 * contiguous, and the tiles on and above the diagonal are multiplied out. */
#include "design/dense_view.h"
#include "linalg/tile.h"

enum { CACHED_WIDTH = 64 }; /* a sum no wider stays near enough in the cache */

FR_INLINE int64_t lanes(bool narrow) { return narrow ? 2 * LANES : LANES; }
FR_INLINE int64_t panel_width(bool narrow) { return TILE_VECTORS * lanes(narrow); }

/* Where column j starts; its rows are a panel's width apart. */
FR_INLINE char *column_at(bool narrow, const void *panels, int64_t rows, int64_t j) {
    int64_t width = panel_width(narrow);
    return (char *)panels + (j / width * width * rows + j % width) * (narrow ? 4 : 8);
}

FR_INLINE void pack_panels(bool narrow, const fr_block *block, const fr_gram *gram,
                           const double *factor, void *panels) {
    const int64_t columns = block->x->columns, rows = block->ld, width = panel_width(narrow);
    const dense_view *view = view_of(block);
    const double *scale = block->frame->scale;
    for (int64_t j = 0; j < columns; j += width) {
        int64_t count = fr_min(width, columns - j);
        void *out = column_at(narrow, panels, rows, j);
        if (factor)
            WITH_LAYOUT(view, pack_columns, narrow, block, scale, factor, j, count, out, width);
        else
            WITH_LAYOUT(view, pack_columns, narrow, block, scale, NULL, j, count, out, width);
    }
    for (int64_t e = -1; e < gram->extra_count; e++) {
        void *out = column_at(narrow, panels, rows, columns + 1 + e);
        const double *extra = e < 0 ? NULL : gram->extra + e * rows;
        for (int64_t i = 0; i < rows; i++) {
            double value = (extra ? extra[i] : 1) * (factor ? factor[i] : 1);
            if (narrow)
                ((float *)out)[i * width] = (float)value;
            else
                ((double *)out)[i * width] = value;
        }
    }
}

/* to = panels with row i multiplied by weights[i] */
FR_INLINE void weigh_panels(bool narrow, const double *panels, int64_t count, int64_t rows,
                            const double *weights, double *to) {
    for (int64_t panel = 0; panel < count; panel++) {
        for (int64_t i = 0; i < rows; i++) {
            /* Subnormal floats are slow on some CPUs, and add nothing here. */
            vecf rounded = vsetf(__builtin_fabs(weights[i]) > 1e-25 ? (float)weights[i] : 0);
            FR_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                int64_t at = ((panel * rows + i) * TILE_VECTORS + v) * LANES;
                vec a = vload(panels + at);
                vstore(to + at, narrow ? (vec)((vecf)a * rounded) : a * weights[i]);
            }
        }
    }
}

/* sum += left' right, in the first `height` rows and `width` columns, on and above the diagonal */
FR_INLINE void multiply_panels(bool narrow, const void *left, const void *right, int64_t rows,
                               int64_t height, int64_t width, double *sum, int64_t ld,
                               dense_view *view) {
    const int64_t panel = panel_width(narrow), lane = lanes(narrow);
    const int64_t tiles = fr_max(1, (width / panel + 1) * height / (2 * TILE_ROWS));
    const int64_t lines = view->next_lines / tiles + 1;
    for (int64_t first = 0; first < width; first += panel) {
        int64_t end = fr_min(width, first + panel), bottom = fr_min(height, end);
        for (int64_t i = 0; i < bottom; i += TILE_ROWS) {
            int64_t j = fr_max(first, i / lane * lane), vectors = fr_ceil_div(end - j, lane);
            const void *a = column_at(narrow, left, rows, i),
                       *b = column_at(narrow, right, rows, j);
            double *c = sum + i * ld + j;
            prefetch(&view->next, lines);
            for (int k = 0; width > CACHED_WIDTH && k < TILE_ROWS; k++) {
                for (int64_t l = 0; l < panel; l += 8) __builtin_prefetch(c + k * ld + l, 1);
            }
            if (bottom - i == 1 && vectors == 1) {
                tile_product(narrow, 1, 1, a, 1, panel, b, panel, rows, 1, c, ld);
            } else if (vectors == 3) {
                tile_product(narrow, TILE_ROWS, 3, a, 1, panel, b, panel, rows, 1, c, ld);
            } else if (vectors == 2) {
                tile_product(narrow, TILE_ROWS, 2, a, 1, panel, b, panel, rows, 1, c, ld);
            } else if (i + TILE_ROWS < bottom && i % panel + 2 * TILE_ROWS <= panel) {

                tile_product(narrow, 2 * TILE_ROWS, 1, a, 1, panel, b, panel, rows, 1, c, ld);
                i += TILE_ROWS;
            } else {
                tile_product(narrow, TILE_ROWS, 1, a, 1, panel, b, panel, rows, 1, c, ld);
            }
        }
    }
}

FR_INLINE void add_gram(bool narrow, fr_block *block, const fr_gram *gram, double *sum) {
    dense_view *view = view_of(block);
    const int64_t columns = block->x->columns, rows = block->ld;
    const int64_t width = columns + 1 + gram->extra_count;
    const int64_t count = fr_ceil_div(width, panel_width(narrow));
    double *factor = view->work, *panels = factor + rows;
    double *weighed = gram->count > 1 ? panels + count * rows * TILE_VECTORS * LANES : panels;
    view->centred = false;

    /* One matrix needs one copy of the block, times the roots of the weights. */
    if (gram->count > 1) {
        for (int64_t i = 0; i < rows; i++) factor[i] = block->weight[i] > 0;
    } else if (gram->weights) {
        for (int64_t i = 0; i < rows; i += LANES) {
            vec w = vload(gram->weights + i);
            vstore(factor + i, vsqrt(narrow ? vkeep(~(vmask)(w < 1e-25), w) : w));
        }
    }
    pack_panels(narrow, block, gram, gram->weights ? factor : NULL, panels);
    for (int64_t c = 0; c < gram->count; c++) {
        if (gram->count > 1)
            weigh_panels(narrow, panels, count, rows, gram->weights + c * rows, weighed);
        multiply_panels(narrow, panels, weighed, rows, columns + 1, width,
                        sum + c * fr_gram_size(columns, gram->extra_count),
                        fr_gram_ld(columns, gram->extra_count), view);
    }
}

/* So few columns would leave a tile nearly empty. Here the lanes hold rows, and nothing is packed.
 */
FR_INLINE void add_thin_gram(bool single, bool by_column, int columns, fr_block *block,
                             const fr_gram *gram, double *sum) {
    dense_view *view = view_of(block);
    const fr_frame *frame = block->frame;
    const int64_t lines = view->next_lines * LANES / block->ld + 1;
    vec sums[THIN_COLUMNS + 1][THIN_COLUMNS + 2] = {0};
    for (int64_t i = 0; i < block->ld; i += LANES) {
        vec a[THIN_COLUMNS + 2 + LANES], w = gram->weights ? vload(gram->weights + i) : vset(1);
        prefetch(&view->next, lines);
        FR_UNROLL for (int j = 0; j < columns; j += LANES)
            load_square(single, by_column, true, view, i, j, a + j);
        FR_UNROLL for (int j = 0; j < columns; j++) a[j] =
            (a[j] - frame->shift[j]) * frame->scale[j];
        a[columns] = vset(1), a[columns + 1] = gram->extra_count ? vload(gram->extra + i) : vset(0);
        FR_UNROLL for (int j = 0; j <= columns; j++) {
            vec weighed = a[j] * w;
            FR_UNROLL for (int k = j; k < columns + 2; k++) sums[j][k] =
                vfma(weighed, a[k], sums[j][k]);
        }
    }
    const int64_t ld = fr_gram_ld(columns, gram->extra_count);
    FR_UNROLL for (int j = 0; j <= columns; j++) {
        FR_UNROLL for (int k = j; k < columns + 2; k++) sum[j * ld + k] += vsum(sums[j][k]);
    }
}

void FR_KERNELS(fr_dense_gram)(fr_block *block, const fr_gram *gram, double *sum) {
    const int64_t thin = gram->count == 1 && gram->extra_count <= 1 ? block->x->columns : 0;
    if (thin == 1)
        WITH_LAYOUT(view_of(block), add_thin_gram, 1, block, gram, sum);
    else if (thin == 2)
        WITH_LAYOUT(view_of(block), add_thin_gram, 2, block, gram, sum);
    else if (thin == THIN_COLUMNS)
        WITH_LAYOUT(view_of(block), add_thin_gram, THIN_COLUMNS, block, gram, sum);
    else if (gram->rough)
        add_gram(true, block, gram, sum);
    else
        add_gram(false, block, gram, sum);
}
