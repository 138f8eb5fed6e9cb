/* The Gram matrix of a dense block. The block is packed into strips one vector wide, each
 * contiguous, and the register tiles on and above the diagonal are multiplied out. */
#include "design/dense_view.h"
#include "linalg/tile.h"
#include "runtime/parallel.h"

enum { CACHED_WIDTH = 64 }; /* a sum no wider stays near enough in the cache */
/* Where threads share a block: the columns that a task packs, and the rows of the sum it adds to.
 * Tall tasks pass less between the cores' caches. */
enum { TASK_COLUMNS = 256, LEAST_TASK_ROWS = 32, MOST_TASK_ROWS = 128 };

typedef struct {
    const fr_block *block;
    const fr_gram *gram;
    const double *factor; /* that each row is packed with, or NULL */
    /* The two operands, which differ only for several weightings. */
    double *left, *right;
    int64_t strip; /* doubles from one to the next */
    int64_t width; /* columns, the ones and the extra columns */
    int64_t edge;  /* the columns from here on are left to multiply_edge */
    double *sum;
    int64_t task_rows;
    prefetcher *next; /* NULL where threads share the block */
    int64_t lines;    /* of the next block, that a tile fetches for each of its vectors */
} packed;

/* Where column j starts; its rows are a vector apart. */
FR_INLINE void *column_at(bool narrow, const packed *p, double *strips, int64_t j) {
    return (char *)(strips + j / lanes_of(narrow) * p->strip) +
           j % lanes_of(narrow) * (narrow ? 4 : 8);
}

FR_INLINE void pack_strips(bool narrow, const packed *p, int64_t first, int64_t end) {
    const fr_block *block = p->block;
    packing to = {p->left, lanes_of(narrow), p->strip * (narrow ? 2 : 1),
                  block->standardisation->scale, NULL};
    if (!to.scale) __builtin_unreachable(); /* spares the loop a test */
    if (p->factor) {
        to.factor = p->factor;
        WITH_LAYOUT(view_of(block), pack_columns, narrow, block, to, first, end);
    } else {
        WITH_LAYOUT(view_of(block), pack_columns, narrow, block, to, first, end);
    }
}

static void pack_task(void *context, int64_t index, int thread) {
    (void)thread;
    const packed *p = context;
    const int64_t first = index * TASK_COLUMNS;
    const int64_t end = fr_min(first + TASK_COLUMNS, p->block->x->columns);
    if (p->gram->in_float32)
        pack_strips(true, p, first, end);
    else
        pack_strips(false, p, first, end);
}

FR_INLINE void pack_extras(bool narrow, const packed *p) {
    const int64_t rows = p->block->ld;
    const double *factor = p->factor;
    for (int64_t e = -1; e < p->gram->extra_count; e++) {
        const int64_t j = p->block->x->columns + 1 + e;
        void *out = column_at(narrow, p, p->left, j);
        const double *extra = e < 0 ? NULL : p->gram->extra + e * rows;
        if (extra && j % LANES == 0 && e + LANES <= p->gram->extra_count) {
            for (int64_t i = 0; i < rows; i += LANES) {
                vec square[LANES], by = factor ? vload(factor + i) : vset(1);
                FR_UNROLL for (int k = 0; k < LANES; k++) square[k] =
                    vload(extra + k * rows + i) * by;
                vtranspose(square);
                FR_UNROLL for (int k = 0; k < LANES; k++)
                    vstore_as(out, (i + k) * lanes_of(narrow), square[k], narrow);
            }
            e += LANES - 1;
            continue;
        }
        for (int64_t i = 0; i < rows; i++) {
            double value = (extra ? extra[i] : 1) * (factor ? factor[i] : 1);
            if (narrow)
                ((float *)out)[i * lanes_of(true)] = (float)value;
            else
                ((double *)out)[i * LANES] = value;
        }
    }
}

/* right = left with row i multiplied by weights[i] */
FR_INLINE void weigh_strips(bool narrow, const packed *p, const double *weights) {
    const int64_t rows = p->block->ld, strip = p->strip;
    const int64_t end = fr_ceil_div(p->width, lanes_of(narrow)) * strip;
    const double *left = p->left;
    double *right = p->right;
    for (int64_t i = 0; i < rows; i += 4) {
        vec factor[4];
        FR_UNROLL for (int k = 0; k < 4; k++) {
            /* Subnormal floats are slow on some CPUs, and add nothing here. */
            const double w = weights[i + k];
            factor[k] = narrow ? (vec)vsetf(__builtin_fabs(w) > 1e-25 ? (float)w : 0) : vset(w);
        }
        for (int64_t at = i * LANES; at < end; at += strip) {
            FR_UNROLL for (int k = 0; k < 4; k++) {
                vec a = vload(left + at + k * LANES);
                vstore(right + at + k * LANES,
                       narrow ? (vec)((vecf)a * (vecf)factor[k]) : a * factor[k]);
            }
        }
    }
}

/* What a tile should fetch of the next block. Lines that it cannot are fetched at once. */
FR_INLINE tile_fetch share_of_next(const packed *p, int64_t lines) {
    tile_fetch fetch = {(uintptr_t)p->left, 0};
    if (!p->next || !p->next->runs) return fetch;
    const int64_t depth = p->block->ld;
    fetch.at = p->next->at;
    const int64_t bytes = (int64_t)take_run(p->next, fr_min(lines, depth));
    fetch.step = (uint32_t)(bytes + depth - 1) / (uint32_t)depth;
    prefetch(p->next, lines - bytes / 64);
    return fetch;
}

/* sum += left' right in the rows top..bottom-1 and the panel of TILE_VECTORS strips that stops at
 * column `end`, down to the diagonal. */
FR_INLINE void multiply_panel(bool narrow, const packed *p, int64_t top, int64_t bottom,
                              int64_t end) {
    const int64_t lanes = lanes_of(narrow), panel = TILE_VECTORS * lanes, rows = p->block->ld;
    const int64_t ld = fr_gram_ld(p->block->x->columns, p->gram->extra_count);
    const int64_t strip = p->strip * (narrow ? 2 : 1);
    for (int64_t i = top; i < fr_min(bottom, end); i += TILE_ROWS) {
        const int64_t j = fr_max(end - panel, i / lanes * lanes), vectors = (end - j) / lanes;
        tile_operand a = {column_at(narrow, p, p->left, i), 1, strip, lanes};
        tile_operand b = {column_at(narrow, p, p->right, j), 1, strip, lanes};
        double *c = p->sum + i * ld + j;
        const tile_fetch fetch = share_of_next(p, p->lines * vectors);
        for (int k = 0; p->width > CACHED_WIDTH && k < TILE_ROWS; k++) {
            for (int64_t l = 0; l < panel; l += 8) __builtin_prefetch(c + k * ld + l, 1);
        }
        if (vectors == 3)
            tile_product(narrow, TILE_ROWS, 3, a, b, rows, 1, c, ld, &fetch);
        else if (vectors == 2)
            tile_product(narrow, TILE_ROWS, 2, a, b, rows, 1, c, ld, &fetch);
        else if (bottom - i > TILE_ROWS / 2)
            tile_product(narrow, TILE_ROWS, 1, a, b, rows, 1, c, ld, &fetch);
        else
            tile_product(narrow, TILE_ROWS / 2, 1, a, b, rows, 1, c, ld, &fetch);
    }
}

/* Panels count from the right, so that the one which may be narrower is also the shortest. */
static void multiply(const packed *p, int64_t top, int64_t bottom) {
    const bool narrow = p->gram->in_float32;
    const int64_t panel = TILE_VECTORS * lanes_of(narrow);
    for (int64_t end = fr_round_up(p->edge, lanes_of(narrow)); end > top; end -= panel) {
        if (narrow)
            multiply_panel(true, p, top, bottom, end);
        else
            multiply_panel(false, p, top, bottom, end);
    }
}

/* Where the last strip would be mostly padding, the column at which it starts; otherwise `width`.
 */
static int64_t find_edge(int64_t width, int64_t lanes) {
    const int64_t rest = width % lanes;
    return width > lanes && 2 * rest <= lanes ? width - rest : width;
}

/* Multiplies out `rows` columns of the edge, from column e on, as the rows of tiles. */
FR_INLINE void multiply_edge_tiles(bool narrow, int rows, const packed *p, int64_t e) {
    enum { PANEL = 2 * TILE_VECTORS * LANES };
    const int64_t lanes = lanes_of(narrow), strip = p->strip * (narrow ? 2 : 1);
    const int64_t height = p->block->x->columns + 1, depth = p->block->ld;
    const int64_t ld = fr_gram_ld(height - 1, p->gram->extra_count);
    const tile_operand a = {column_at(narrow, p, p->left, e), 1, strip, lanes};
    for (int64_t j = 0, vectors; j < height; j += vectors * lanes) {
        const int64_t left = fr_ceil_div(height - j, lanes);
        const tile_operand b = {column_at(narrow, p, p->right, j), 1, strip, lanes};
        double tile[4 * PANEL] = {0};
        vectors = left == 4 ? 2 : fr_min(left, TILE_VECTORS);
        const tile_fetch fetch = share_of_next(p, p->lines * vectors * rows / TILE_ROWS);
        FR_UNROLL for (int count = 1; count <= TILE_VECTORS; count++) {
            if (vectors == count)
                tile_product(narrow, rows, count, a, b, depth, 1, tile, PANEL, &fetch);
        }
        for (int64_t i = j; i < fr_min(j + vectors * lanes, height); i++) {
            FR_UNROLL for (int k = 0; k < rows; k++) p->sum[i * ld + e + k] +=
                tile[k * PANEL + i - j];
        }
    }
}

/* A tile may have any number of rows, but only whole vectors of columns. So the few columns of the
 * edge are multiplied out as rows, and added to the sum transposed. */
static void multiply_edge(const packed *p) {
    for (int64_t e = p->edge; e < p->width; e += 4) {
        FR_UNROLL for (int type = 0; type < 4; type++) {
            if (type == p->gram->in_float32 + 2 * (p->width - e > 2))
                multiply_edge_tiles(type & 1, type & 2 ? 4 : 2, p, e);
        }
    }
}

/* Task 0 is the edge. */
static void multiply_task(void *context, int64_t index, int thread) {
    (void)thread;
    const packed *p = context;
    const int64_t top = (index - 1) * p->task_rows;
    if (index)
        multiply(p, top, fr_min(top + p->task_rows, p->block->x->columns + 1));
    else
        multiply_edge(p);
}

/* What the rows are packed with. One matrix needs one copy of the block, times the roots of the
 * weights. */
static const double *row_factors(const fr_block *block, const fr_gram *gram, double *factor) {
    if (!gram->weights) return NULL;
    for (int64_t i = 0; gram->count > 1 && i < block->ld; i++) factor[i] = block->weight[i] > 0;
    for (int64_t i = 0; gram->count == 1 && i < block->ld; i += LANES) {
        vec w = vload(gram->weights + i);
        vstore(factor + i, vsqrt(gram->in_float32 ? vkeep(~(vmask)(w < 1e-25), w) : w));
    }
    return factor;
}

FR_INLINE void add_gram(bool narrow, fr_block *block, const fr_gram *gram, double *sum) {
    dense_view *view = view_of(block);
    const int64_t columns = block->x->columns, rows = block->ld;
    packed p = {.block = block,
                .gram = gram,
                .factor = row_factors(block, gram, view->work),
                .left = view->work + rows,
                .strip = strip_doubles(rows),
                .width = columns + 1 + gram->extra_count};
    const int64_t strips = fr_ceil_div(p.width, lanes_of(narrow));
    p.edge = find_edge(p.width, lanes_of(narrow));
    const int64_t parts = fr_ceil_div(columns, TASK_COLUMNS);
    p.right = gram->count > 1 ? p.left + strips * p.strip : p.left;
    view->centred = false;

    if (block->team) {
        const int64_t share = fr_round_up(columns / (4 * block->team->threads), LEAST_TASK_ROWS);
        p.task_rows = fr_clamp(share, LEAST_TASK_ROWS, MOST_TASK_ROWS);
    }

    /* A failure stays in the run, where the pass finds it. */
    if (block->team)
        fr_parallel_for(block->team, parts, 2 * (double)(rows * columns), pack_task, &p);
    for (int64_t k = 0; !block->team && k < parts; k++) pack_task(&p, k, 0);
    pack_extras(narrow, &p);
    const int64_t whole = fr_ceil_div(fr_min(p.edge, columns + 1), lanes_of(narrow));
    const int64_t vectors = fr_ceil_div(whole * (whole + 1) / 2 * lanes_of(narrow), TILE_ROWS);
    p.next = block->team ? NULL : &view->next;
    p.lines = view->next_lines / (vectors * gram->count) + 1;
    for (int64_t c = 0; c < gram->count; c++) {
        p.sum = sum + c * fr_gram_size(columns, gram->extra_count);
        if (gram->count > 1) weigh_strips(narrow, &p, gram->weights + c * rows);
        if (block->team) {
            fr_parallel_for(block->team, columns / p.task_rows + 2,
                            (double)rows * fr_dense_gram_work((double)columns, narrow),
                            multiply_task, &p);
        } else {
            multiply(&p, 0, columns + 1);
            multiply_edge(&p);
        }
    }
}

/* So few columns would leave a tile nearly empty. Here the lanes hold rows, and nothing is packed.
 */
FR_INLINE void add_thin_gram(bool float32, bool by_column, int columns, fr_block *block,
                             const fr_gram *gram, double *sum) {
    dense_view view = *view_of(block);
    const fr_standardisation *standardisation = block->standardisation;
    const int64_t lines = view.next_lines * LANES / block->ld + 1;
    vec sums[THIN_COLUMNS + 1][THIN_COLUMNS + 2] = {0};
    for (int64_t i = 0; i < block->ld; i += LANES) {
        vec a[THIN_COLUMNS + 2 + LANES], w = gram->weights ? vload(gram->weights + i) : vset(1);
        prefetch(&view.next, lines);
        FR_UNROLL for (int j = 0; j < columns; j += LANES)
            load_square(float32, by_column, true, &view, i, j, a + j);
        FR_UNROLL for (int j = 0; j < columns; j++) a[j] =
            (a[j] - standardisation->shift[j]) * standardisation->scale[j];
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

/* With a few more columns the lanes still hold rows, but the sums outnumber the registers. So the
 * block is packed first: for every LANES rows, a vector for each column, the ones and the extra
 * column, and then zeros up to `width` vectors. */
FR_INLINE void pack_slim(bool float32, bool by_column, bool weighted, fr_block *block,
                         const fr_gram *gram, int64_t width) {
    dense_view view = *view_of(block);
    const double *shift = block->standardisation->shift, *scale = block->standardisation->scale;
    const double *weights = gram->weights, *extra = gram->extra_count ? gram->extra : NULL;
    const int64_t rows = block->ld, columns = view.columns;
    const int64_t lines = view.next_lines * LANES / rows + 1;
    for (int64_t i = 0; i < rows; i += LANES) {
        double *out = view.work + i * width;
        const vec root = weighted ? vsqrt(vload(weights + i)) : vset(1);
        prefetch(&view.next, lines);
        for (int64_t j = 0; j < columns; j += LANES) {
            vec square[LANES];
            load_square(float32, by_column, true, &view, i, j, square);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                if (j + k >= columns) break;
                const vec s = (square[k] - shift[j + k]) * scale[j + k];
                vstore(out + (j + k) * LANES, weighted ? s * root : s);
            }
        }
        vstore(out + columns * LANES, root);
        vstore(out + (columns + 1) * LANES, extra ? vload(extra + i) * root : vset(0));
        FR_UNROLL for (int k = 2; k <= SLIM_TILE; k++) {
            if (columns + k < width) vstore(out + (columns + k) * LANES, vset(0));
        }
    }
}

/* Adds the products of SLIM_TILE packed columns from i with as many from j. */
FR_INLINE void add_slim_tile(bool on_diagonal, const fr_block *block, int64_t width, int64_t i,
                             int64_t j, double *sum, int64_t ld) {
    const double *first = view_of(block)->work, *end = first + block->ld * width;
    vec sums[SLIM_TILE * SLIM_TILE] = {0};
    for (const double *at = first; at < end; at += width * LANES) {
        vec right[SLIM_TILE];
        FR_UNROLL for (int b = 0; b < SLIM_TILE; b++) right[b] = vload(at + (j + b) * LANES);
        FR_UNROLL for (int a = 0; a < SLIM_TILE; a++) {
            const vec left = on_diagonal ? right[a] : vload(at + (i + a) * LANES);
            FR_UNROLL for (int b = on_diagonal ? a : 0; b < SLIM_TILE; b++)
                sums[a * SLIM_TILE + b] = vfma(left, right[b], sums[a * SLIM_TILE + b]);
        }
    }
    double totals[SLIM_TILE * SLIM_TILE];
    FR_UNROLL for (int k = 0; k < SLIM_TILE * SLIM_TILE; k += LANES)
        vstore(totals + k, vsum_each(sums + k));
    FR_UNROLL for (int a = 0; a < SLIM_TILE; a++) {
        double *row = sum + (i + a) * ld + j;
        FR_UNROLL for (int b = 0; b < SLIM_TILE; b++) row[b] += totals[a * SLIM_TILE + b];
    }
}

static void add_slim_gram(fr_block *block, const fr_gram *gram, double *sum) {
    const int64_t columns = block->x->columns, width = fr_round_up(columns + 2, SLIM_TILE);
    const int64_t ld = fr_gram_ld(columns, gram->extra_count);
    view_of(block)->centred = false;
    if (gram->weights)
        WITH_LAYOUT(view_of(block), pack_slim, true, block, gram, width);
    else
        WITH_LAYOUT(view_of(block), pack_slim, false, block, gram, width);
    for (int64_t i = 0; i <= columns; i += SLIM_TILE) {
        add_slim_tile(true, block, width, i, i, sum, ld);
        for (int64_t j = i + SLIM_TILE; j < width; j += SLIM_TILE)
            add_slim_tile(false, block, width, i, j, sum, ld);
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
    else if (thin > THIN_COLUMNS && thin <= SLIM_COLUMNS)
        add_slim_gram(block, gram, sum);
    else if (gram->in_float32)
        add_gram(true, block, gram, sum);
    else
        add_gram(false, block, gram, sum);
}
