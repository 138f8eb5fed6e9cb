/* The dense design: its blocks, their moments and their exact products. */
#include "design/dense_view.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "simd/compensated.h"

enum { VIEW_DOUBLES = 2 * FR_PAD, ROWS_AHEAD = 8, CACHED_ENTRIES = 1 << 15 };
/* The CPU follows longer runs of a column by itself, and faster than it does our prefetches. */
enum { SHORT_RUN = 512, LONG_BLOCK = 1 << 18 };
_Static_assert(sizeof(dense_view) <= VIEW_DOUBLES * sizeof(double), "the view must fit");

static bool by_column(const fr_design *x) { return !x->fill && x->row_stride == 1; }

static fr_plan plan(const fr_design *x, fr_use use, int64_t outputs, bool sampled) {
    int64_t width = fr_padded(x->columns), rows, work;
    const bool slim = use == FR_USE_GRAM && outputs == 1 && x->columns <= SLIM_COLUMNS;
    if (use == FR_USE_ROWS)
        rows = FR_QR_ROWS;
    else if (slim && x->columns > THIN_COLUMNS && !sampled) /* each block ends in sums over lanes */
        rows = SLIM_ROWS;
    else if (use == FR_USE_GRAM)
        rows = x->columns <= THIN_COLUMNS && outputs == 1 ? 256
               : x->columns < 48                          ? 64
               : x->columns < 256                         ? 128
                                                          : 256;
    else if (by_column(x) && !sampled && width > 32 && outputs == 1 && !x->index)
        rows = fr_clamp(fr_min(LONG_BLOCK / width, x->rows / 16), SHORT_RUN + 128, 4 * SHORT_RUN);
    else if (by_column(x) && !sampled && width > 32 && x->index) /* each block is copied */
        rows = fr_clamp(LONG_BLOCK / 2 / width, 16, SHORT_RUN);
    else if (by_column(x) && !sampled) /* many streams need long runs to be prefetched */
        rows = width <= 32    ? 64
               : outputs == 1 ? SHORT_RUN
                              : fr_clamp(CACHED_ENTRIES / width, 64, SHORT_RUN);
    else if (outputs > 1)
        rows = fr_clamp(4096 / width, 48, 128);
    else /* the L1 cache holds it and the next */
        rows = fr_clamp(2048 / width, width <= 256 ? 16 : 8, 256);
    /* A ragged block is copied, and columns are slow to copy: leave it few rows. */
    if (by_column(x) && use == FR_USE_PRODUCTS && !sampled && width > 32 && x->rows < 16 * rows) {
        int64_t blocks = fr_round_up(fr_ceil_div(x->rows, rows), 2);
        rows = fr_max(x->rows / blocks, FR_PAD);
    }
    rows = fr_min(rows / FR_PAD * FR_PAD, fr_padded(x->rows));
    work = rows * (width + fr_padded(outputs));
    if (use == FR_USE_GRAM) { /* twice over for several weightings; a tile may overhang by one */
        int64_t strips = fr_ceil_div(x->columns + 1 + outputs, LANES) * (outputs > 1 ? 2 : 1) + 1;
        work = fr_max(work, strips * strip_doubles(rows));
    }
    const int64_t room = rows * (width + 1) + work;
    const bool writes_first = (use == FR_USE_PRODUCTS || slim) && !x->fill;
    return (fr_plan){rows, VIEW_DOUBLES + room, writes_first ? room : 0};
}

FR_INLINE void copy_rows(bool float32, const fr_design *x, int64_t start, int64_t rows, double *out,
                         int64_t ld) {
    const int64_t columns = x->columns, step = x->column_stride, item = float32 ? 4 : 8;
    const void *values = x->values;
    for (int64_t i = start; i < start + rows; i++, out += ld) {
        int64_t at = fr_stored_row(x, i) * x->row_stride, j = 0;
        if (step == 1) {
            int64_t ahead = fr_stored_row(x, fr_min(i + ROWS_AHEAD, x->rows - 1)) * x->row_stride;
            for (; j + LANES <= columns; j += LANES) {
                __builtin_prefetch((const char *)values + (ahead + j) * item);
                vstore(out + j, vload_as(values, at + j, float32));
            }
        }
        for (; j < columns; j++) out[j] = fr_value_at(values, at + j * step, float32);
    }
}

FR_INLINE void copy_columns(bool float32, const fr_design *x, int64_t start, int64_t rows,
                            double *out, int64_t ld) {
    const fr_design from = *x;
    for (int64_t j = 0; j < from.columns; j++) {
        const int64_t first = fr_column_start(&from, j);
        for (int64_t i = 0; i < rows; i++)
            out[i * ld + j] =
                fr_value_at(from.values, first + fr_stored_row(&from, start + i), float32);
    }
}

static void gather(const fr_design *x, int64_t start, int64_t rows, double *out, int64_t ld) {
    if (x->fill)
        x->fill(x->values, start, rows, out, ld);
    else if (by_column(x) && x->float32)
        copy_columns(true, x, start, rows, out, ld);
    else if (by_column(x))
        copy_columns(false, x, start, rows, out, ld);
    else if (x->float32)
        copy_rows(true, x, start, rows, out, ld);
    else
        copy_rows(false, x, start, rows, out, ld);
}

static void row(const fr_design *x, int64_t index, double *out) {
    gather(x, index, 1, out, fr_padded(x->columns));
}

static void aim_prefetcher(const fr_block *block, dense_view *view) {
    const fr_design *x = block->x;
    int64_t item = x->float32 ? 4 : 8, rows = fr_min(block->ld, x->rows - block->next);
    if (rows <= 0 || x->stored_rows * x->columns < CACHED_ENTRIES) return;
    if (block->plan->rows > SHORT_RUN) return;
    int64_t first = fr_stored_row(x, block->next);
    int64_t runs = view->by_column ? x->columns : rows, run = view->by_column ? rows : x->columns;
    if (!view->by_column && x->row_stride < run + FR_PAD) run = rows * x->row_stride, runs = 1;
    uintptr_t at = (uintptr_t)x->values + (uintptr_t)(first * x->row_stride * item);
    uintptr_t bytes = (uintptr_t)(run * item);
    uintptr_t stride = (uintptr_t)(x->column_starts ? item : view->stride * item);
    view->next = (prefetcher){at, at + bytes, bytes, stride, runs, x->column_starts};
    view->next_lines = runs * (run * item / 64 + 1);
}

static bool consecutive(const fr_block *block) {
    const int64_t *index = block->x->index;
    int64_t gaps = 0;
    for (int64_t i = block->start + 1; index && i < block->start + block->rows; i++)
        gaps |= index[i] - index[i - 1] - 1;
    return !gaps;
}

static void open(fr_block *block) {
    const fr_design *x = block->x;
    const int64_t width = fr_padded(x->columns), first = fr_stored_row(x, block->start);
    const int64_t rows_after = x->stored_rows - first - block->rows;
    double *copy = block->scratch + VIEW_DOUBLES;
    dense_view *view = view_of(block);
    *view = (dense_view){.values = copy,
                         .stride = width,
                         .columns = x->columns,
                         .work = copy + block->plan->rows * width};
    bool by_row = !x->fill && x->column_stride == 1 && x->row_stride >= 0 &&
                  rows_after * x->row_stride >= width - x->columns;
    if (block->rows == block->ld && (by_row || by_column(x)) && consecutive(block)) {
        view->values = (const char *)x->values + first * x->row_stride * (x->float32 ? 4 : 8);
        view->float32 = x->float32;
        view->by_column = by_column(x);
        view->stride = view->by_column ? x->column_stride : x->row_stride;
        view->column_starts = x->column_starts;
        aim_prefetcher(block, view);
        return;
    }
    gather(x, block->start, block->rows, copy, width);
    for (int64_t i = block->rows; i < block->ld; i++) fr_copy(copy, copy + i * width, width);
}

FR_INLINE void add_moments(bool float32, bool columns, bool weighted, bool skip_nan,
                           const fr_block *block, const fr_moments *m) {
    dense_view view = *view_of(block);
    const double *weight = block->weight;
    const int64_t rows = block->ld;
    for (int64_t j = 0; j < view.columns; j += LANES) {
        vec shift = vload(block->standardisation->shift + j),
            scale = vload(block->standardisation->scale + j);
        vec sum[2] = {0}, squares[2] = {0}, high = vset(0), low = vset(0), missing = vset(0);
        for (int64_t i = 0; i < rows; i += LANES) {
            vec square[LANES];
            prefetch(&view.next, lines_in(float32, LANES));
            load_square(float32, columns, false, &view, i, j, square);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                if (skip_nan) {
                    /* Compared as bits: GCC 12 crashes on x != x for a vector wider than the CPU's.
                     */
                    vmask absent = (vmask)vabs(square[k]) > (vmask)vset(__builtin_inf());
                    missing += vkeep(absent, vset(weight[i + k]));
                    square[k] = vselect(absent, shift, square[k]);
                }
                vec d = square[k] - shift, s = d * scale, ws = s;
                if (weighted) {
                    vec w = vset(weight[i + k]);
                    vmask counted = (vmask)(w > 0.0);
                    ws = d * w * scale, d = vkeep(counted, d), s = d * scale;
                }
                sum[k % 2] += ws;
                squares[k % 2] = vfma(ws, s, squares[k % 2]);
                high = vmax(high, d), low = vmin(low, d);
            }
        }
        if (skip_nan) vadd_to(m->missing + j, missing);
        vadd_to(m->sum + j, sum[0] + sum[1]);
        vadd_to(m->squares + j, squares[0] + squares[1]);
        vstore(m->above + j, vmax(vload(m->above + j), high));
        vstore(m->below + j, vmax(vload(m->below + j), -low));
    }
}

static void moments(fr_block *block, const fr_moments *m) {
    if (m->missing)
        WITH_LAYOUT(view_of(block), add_moments, true, true, block, m);
    else if (block->weighted)
        WITH_LAYOUT(view_of(block), add_moments, true, false, block, m);
    else
        WITH_LAYOUT(view_of(block), add_moments, false, false, block, m);
}

/* Adds to each entry of `sum` its line of the block times `v`: along rows, or down columns. */
FR_INLINE void exact_product(bool float32, bool columns, bool along_rows, fr_block *block,
                             fr_exact v, fr_exact sum) {
    dense_view view = *view_of(block);
    int64_t sums = along_rows ? block->ld : view.columns;
    int64_t terms = along_rows ? view.columns : block->ld;
    for (int64_t a = 0; a < sums; a += LANES) {
        vec high = vload(sum.high + a), low = vload(sum.low + a);
        for (int64_t b = 0; b < terms; b += LANES) {
            vec square[LANES];
            prefetch(&view.next, lines_in(float32, LANES));
            load_square(float32, columns, along_rows, &view, along_rows ? a : b, along_rows ? b : a,
                        square);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                if (b + k < terms)
                    vcompensated_product(&high, &low, square[k], vset(v.high[b + k]),
                                         vset(v.low[b + k]));
            }
        }
        vstore(sum.high + a, high), vstore(sum.low + a, low);
    }
}

static void exact_linear_predictor(fr_block *block, fr_exact coef, fr_exact z) {
    WITH_LAYOUT(view_of(block), exact_product, true, block, coef, z);
}

static void exact_transposed(fr_block *block, fr_exact v, fr_exact sum) {
    WITH_LAYOUT(view_of(block), exact_product, false, block, v, sum);
}

const fr_design_ops FR_KERNELS(fr_dense) = {
    .shifts_any_column = true,
    .gram_in_float32 = true,
    .few_rows_tell = true,
    .plan = plan,
    .open = open,
    .linear_predictor = FR_KERNELS(fr_dense_linear_predictor),
    .transposed = FR_KERNELS(fr_dense_transposed),
    .squares = FR_KERNELS(fr_dense_squares),
    .moments = moments,
    .exact_linear_predictor = exact_linear_predictor,
    .exact_transposed = exact_transposed,
    .gram = FR_KERNELS(fr_dense_gram),
    .rows = FR_KERNELS(fr_dense_rows),
    .row = row,
};
