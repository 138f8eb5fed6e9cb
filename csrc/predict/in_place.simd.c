#include "predict/in_place.h"
#include "design/dense_view.h"
#include "design/formats.h"
#include "design/items.h"
#include "linalg/kernels.h"

/* GROUP outputs share each load of X, and BUNCH columns each load of z. SPAN columns of a few rows
 * stay in the L1 cache. */
enum { GROUP = 3, BUNCH = 4, SPAN = 512, BYTES_AHEAD = 4096 };

/* Sums along rows end with a reduction, which short rows with many outputs do not repay. */
static bool along_rows(const fr_design *x, int64_t outputs) {
    if (x->column_starts || x->columns < LANES) return false;
    if (x->rows <= LANES) return true;
    if (__builtin_llabs(x->column_stride) > __builtin_llabs(x->row_stride)) return false;
    return x->columns >= (outputs > FR_FEW_OUTPUTS ? 128 : 32) ||
           (outputs <= GROUP && x->column_stride == 1 && !x->integer);
}

/* Few outputs read columns where they lie. Many are bound by arithmetic, and repay a copy. */
static bool down_columns(const fr_design *x, int64_t outputs) {
    return x->row_stride == 1 && !x->integer && outputs <= FR_FEW_OUTPUTS;
}

static int64_t panel_depth(const fr_design *x, int64_t outputs) {
    return fr_min(x->columns, outputs <= 4 ? 8 : outputs <= FR_FEW_OUTPUTS ? 32 : 128);
}

/* The sizes keep a block's outputs, and any copy of its columns, in the core's own cache. */
static fr_plan plan(const fr_design *x, int64_t outputs) {
    const bool by_row = along_rows(x, outputs);
    int64_t rows = by_row                      ? fr_clamp(2048 / outputs, 48, 264)
                   : outputs <= FR_FEW_OUTPUTS ? 504
                                               : 120;
    if (!by_row && down_columns(x, outputs)) rows = fr_clamp(3000 / outputs, 264, 1032);
    if (x->rows * x->columns > 1 << 16) rows = fr_min(rows, x->rows / 4 + 1); /* for the threads */
    rows = fr_padded(fr_min(rows, x->rows));
    return (fr_plan){.rows = rows,
                     .scratch = by_row ? LANES * fr_min(x->columns, SPAN + LANES)
                                       : rows * panel_depth(x, outputs)};
}

/* LANES rows of at least LANES items, and the coefficients of the same columns. */
typedef struct {
    const void *row[LANES];
    const double *coef;
    int64_t width, coef_stride, ld;
    double *z;
} strip;

FR_INLINE void dot_tile(bool float32, int outputs, int lines, const strip *s, int64_t k,
                        prefetcher *next) {
    const double *coef = s->coef + k * s->coef_stride;
    const int64_t last = s->width - LANES; /* this vector overlaps the one before */
    const vmask fresh = ~vfirst(-s->width & (LANES - 1));
    vec sums[GROUP][LANES], slope[GROUP];
    FR_UNROLL for (int g = 0; g < outputs; g++) {
        slope[g] = vkeep(fresh, vload(coef + g * s->coef_stride + last));
        FR_UNROLL for (int i = 0; i < LANES; i++) {
            sums[g][i] = slope[g] * vload_as(s->row[i], last, float32);
        }
    }
    prefetch(next, lines);
    for (int64_t j = 0; j < last; j += LANES) {
        prefetch(next, lines);
        FR_UNROLL for (int g = 0; g < outputs; g++) slope[g] = vload(coef + g * s->coef_stride + j);
        FR_UNROLL for (int i = 0; i < LANES; i++) {
            vec x = vload_as(s->row[i], j, float32);
            FR_UNROLL for (int g = 0; g < outputs; g++) sums[g][i] = vfma(x, slope[g], sums[g][i]);
        }
    }
    FR_UNROLL for (int g = 0; g < outputs; g++) vadd_to(s->z + (k + g) * s->ld, vsum_each(sums[g]));
}

FR_INLINE void dot_strip(bool float32, const strip *s, int64_t outputs, prefetcher *next) {
    const int lines = float32 ? (SQUARE_LINES + 1) / 2 : SQUARE_LINES;
    int64_t k = 0;
    for (; outputs > GROUP && outputs - k >= GROUP && outputs - k != GROUP + 1; k += GROUP)
        dot_tile(float32, GROUP, (lines + 1) / 2, s, k, next);
    if (outputs == GROUP)
        dot_tile(float32, GROUP, lines, s, 0, next);
    else if (outputs == 1)
        dot_tile(float32, 1, lines, s, 0, next);
    else
        for (; k < outputs; k += 2) dot_tile(float32, 2, lines, s, k, next);
}

FR_INLINE void by_rows(bool in_place, bool float32, const fr_row_products *job) {
    const fr_design *x = job->x;
    const int64_t item = fr_item_bytes(x), stride = x->row_stride, rows = job->rows;
    for (int64_t j = 0, width; j < x->columns; j += width) {
        width = x->columns - j < SPAN + LANES ? x->columns - j : SPAN;
        const int64_t lead = fr_round_up(fr_ceil_div(BYTES_AHEAD, width * item), LANES);
        const int64_t origin = job->start * stride + j * x->column_stride;
        const bool joined = width <= stride && stride < width + FR_PAD;
        const uintptr_t run = (uintptr_t)((joined ? LANES * stride : width) * item);
        strip s = {.coef = job->coef + j, .width = width, .coef_stride = x->columns, .ld = job->ld};
        for (int64_t i = 0; i < rows; i += LANES) {
            FR_UNROLL for (int l = 0; l < LANES; l++) {
                int64_t own = fr_min(l, rows - 1 - i), first = origin + (i + own) * stride;
                if (!in_place && own == l)
                    FR_KERNELS(fr_items).read(x, first, x->column_stride, width, lead * stride,
                                              job->scratch + l * width);
                s.row[l] = in_place ? (const void *)((const char *)x->values + first * item)
                                    : job->scratch + own * width;
            }
            uintptr_t at = (uintptr_t)s.row[0] + (uintptr_t)(lead * stride * item);
            int64_t runs = !in_place || job->start + i + lead >= x->rows ? 0 : joined ? 1 : LANES;
            prefetcher next = {at, at + run, run, (uintptr_t)(stride * item), runs, NULL};
            s.z = job->z + i;
            dot_strip(float32, &s, job->outputs, &next);
        }
    }
}

/* Where column j of the block starts; past the last column, those of the next block follow. */
static int64_t line_start(const fr_row_products *job, int64_t j) {
    const fr_design *x = job->x;
    if (j < x->columns) return fr_column_start(x, j) + job->start * x->row_stride;
    return fr_column_start(x, j % x->columns) + (job->start + job->rows) * x->row_stride;
}

FR_INLINE void add_columns(bool float32, int count, const fr_row_products *job, int64_t j) {
    const int64_t columns = job->x->columns, rows = job->rows, ld = job->ld, outputs = job->outputs;
    const void *values = job->x->values;
    const double *coef = job->coef + j;
    int64_t own[BUNCH], next[BUNCH], i = 0;
    FR_UNROLL for (int c = 0; c < count; c++) {
        own[c] = line_start(job, j + c), next[c] = line_start(job, j + c + BUNCH);
    }
    for (double *first = job->z; i + 2 * LANES <= rows; i += 2 * LANES) {
        vec x[BUNCH][2];
        FR_UNROLL for (int c = 0; c < count; c++) {
            uintptr_t ahead = (uintptr_t)values + (uintptr_t)((next[c] + i) * (float32 ? 4 : 8));
            __builtin_prefetch((const void *)ahead, 0, 2);
            FR_UNROLL for (int v = 0; v < 2; v++) {
                x[c][v] = vload_as(values, own[c] + i + v * LANES, float32);
            }
        }
        for (int64_t k = 0; k < outputs; k++) {
            double *z = first + k * ld + i;
            vec low = vload(z), high = vload(z + LANES);
            FR_UNROLL for (int c = 0; c < count; c++) {
                vec slope = vset(coef[k * columns + c]);
                low = vfma(x[c][0], slope, low), high = vfma(x[c][1], slope, high);
            }
            vstore(z, low), vstore(z + LANES, high);
        }
    }
    for (; i < rows; i++) { /* rounded as the others are, so that equal rows get equal results */
        for (int64_t k = 0; k < outputs; k++) {
            vec sum = vset(job->z[k * ld + i]);
            FR_UNROLL for (int c = 0; c < count; c++) {
                vec x = vset(fr_value_at(values, own[c] + i, float32));
                sum = vfma(x, vset(coef[k * columns + c]), sum);
            }
            job->z[k * ld + i] = sum[0];
        }
    }
}

FR_INLINE void columns_in_place(bool float32, const fr_row_products *job) {
    int64_t j = 0;
    for (; j + BUNCH <= job->x->columns; j += BUNCH) add_columns(float32, BUNCH, job, j);
    for (; j < job->x->columns; j++) add_columns(float32, 1, job, j);
}

static void by_panels(const fr_row_products *job) {
    const fr_design *x = job->x;
    const int64_t depth = panel_depth(x, job->outputs);
    const bool apart = x->column_starts || x->column_stride > x->row_stride;
    for (int64_t j = 0; j < x->columns; j += depth) {
        const int64_t count = fr_min(depth, x->columns - j);
        for (int64_t c = j; c < j + count; c++) {
            double *line = job->coef ? job->scratch + (c - j) * job->ld : job->z + c * job->ld;
            int64_t own = line_start(job, c), next = line_start(job, c + 1 + (job->rows < 256));
            if (!apart) next = c ? own : own + job->rows * x->row_stride; /* one fetch serves all */
            FR_KERNELS(fr_items).read(x, own, x->row_stride, job->rows, next - own, line);
            for (int64_t i = job->rows; i < job->ld; i++) line[i] = 0;
        }
        if (!job->coef) continue;
        fr_multiply(1, job->coef + j, x->columns, 1, job->scratch, job->ld, job->z, job->ld,
                    job->outputs, job->rows, count);
    }
}

static void dense(const fr_row_products *job) {
    const fr_design *x = job->x;
    const bool by_row = along_rows(x, job->outputs);
    if (!job->coef || (!by_row && !down_columns(x, job->outputs)))
        by_panels(job);
    else if (!by_row)
        x->float32 ? columns_in_place(true, job) : columns_in_place(false, job);
    else if (x->integer || x->column_stride != 1 || (x->float32 && job->outputs > 4 * GROUP))
        by_rows(false, false, job);
    else if (x->float32)
        by_rows(true, true, job);
    else
        by_rows(true, false, job);
}

FR_INLINE double entry(bool counts, bool float32, const void *values, int64_t at) {
    return counts ? (double)((const int64_t *)values)[at] : fr_value_at(values, at, float32);
}

FR_INLINE bool stored_rows(bool counts, bool float32, bool wide, const fr_row_products *job) {
    const fr_design x = *job->x;
    const uint64_t limit = (uint64_t)x.columns;
    for (int64_t k = 0; k < job->outputs; k++) {
        int64_t at = fr_index_at(x.starts, job->start, wide);
        if (at < 0 || (at && !job->start)) return false;
        for (int64_t i = 0; i < job->rows; i++) {
            const int64_t end = fr_index_at(x.starts, job->start + i + 1, wide);
            if (end < at || end > x.room) return false;
            const int64_t group = job->groups ? job->groups[job->start + i] : 0;
            const double *coef = job->coef + (group * job->outputs + k) * x.columns;
            double sums[2] = {0, 0};
            for (; at + 1 < end; at += 2) {
                FR_UNROLL for (int l = 0; l < 2; l++) {
                    uint64_t j = (uint64_t)fr_index_at(x.indices, at + l, wide);
                    if (j >= limit) return false;
                    sums[l] += entry(counts, float32, x.values, at + l) * coef[j];
                }
            }
            if (at < end) {
                uint64_t j = (uint64_t)fr_index_at(x.indices, at, wide);
                if (j >= limit) return false;
                sums[0] += entry(counts, float32, x.values, at++) * coef[j];
            }
            job->z[k * job->ld + i] += sums[0] + sums[1];
        }
    }
    return true;
}

FR_INLINE bool of_any_type(bool wide, const fr_row_products *job) {
    if (job->x->integer) return stored_rows(true, false, wide, job);
    return job->x->float32 ? stored_rows(false, true, wide, job)
                           : stored_rows(false, false, wide, job);
}

static bool compressed(const fr_row_products *job) {
    return job->x->long_indices ? of_any_type(true, job) : of_any_type(false, job);
}

const fr_in_place_kernels FR_KERNELS(fr_in_place) = {plan, dense, compressed};
