/* Many scores of long rows, which are bound by arithmetic. A few rows of X meet a packed copy of
 * the coefficients in the register tile, while the next rows load. */
#include "design/items.h"
#include "linalg/kernels.h"
#include "linalg/tile.h"
#include "predict/scores.h"

/* DEPTH columns of CHUNK scores stay in the L2 cache, beside the sums of a block. */
enum { DEPTH = 256, CHUNK = 120, MOST_ROWS = 240, STRIP = TILE_VECTORS * LANES };

static bool holds_doubles(const fr_design *x) {
    return !x->float32 && !x->integer && x->column_stride == 1;
}

/* Packing takes many rows to repay, converting rows many scores, and many sums long rows. */
static bool suits(const fr_design *x, int64_t outputs) {
    if (x->column_starts || __builtin_llabs(x->column_stride) > __builtin_llabs(x->row_stride))
        return false;
    return x->rows >= 96 && outputs >= (holds_doubles(x) ? 8 : 17) &&
           x->columns >= (holds_doubles(x) && outputs <= 32 ? 16 : 128);
}

static int64_t sums_size(int64_t rows, int64_t outputs) {
    return (rows + TILE_ROWS) * fr_padded(outputs);
}

static fr_plan plan(const fr_design *x, int64_t outputs) {
    const int64_t most = fr_clamp((1 << 17) / outputs, 48, MOST_ROWS);
    const int64_t blocks = fr_round_up(fr_ceil_div(x->rows, most), 2); /* for the threads */
    const int64_t rows = fr_padded(fr_ceil_div(x->rows, blocks));
    return (fr_plan){.rows = rows,
                     .scratch = sums_size(rows, outputs) + (CHUNK + TILE_ROWS) * DEPTH};
}

/* Some columns, and some scores. */
typedef struct {
    int64_t column, depth, first, outputs;
    double *slopes; /* strips of scores, each [depth][its width] */
    double *sums;   /* [row][padded scores], for all scores */
    double *copy;   /* [TILE_ROWS][depth] */
} patch;

/* The width of the strip that starts with `left` scores to go. A narrow one is slow, so the last
 * four vectors are halved. */
static int64_t strip_width(int64_t left) {
    const int64_t vectors = fr_ceil_div(left, LANES);
    return (vectors == 4 ? 2 : fr_min(vectors, TILE_VECTORS)) * LANES;
}

/* out[c][r] = rows[r][c], for LANES rows. Those of `out` are `ld` apart. */
FR_INLINE void transpose_rows(const double *rows[LANES], int64_t count, double *out, int64_t ld) {
    int64_t c = 0;
    for (; c + LANES <= count; c += LANES) {
        vec square[LANES];
        FR_UNROLL for (int r = 0; r < LANES; r++) square[r] = vload(rows[r] + c);
        vtranspose(square);
        FR_UNROLL for (int r = 0; r < LANES; r++) vstore(out + (c + r) * ld, square[r]);
    }
    for (; c < count; c++) {
        FR_UNROLL for (int r = 0; r < LANES; r++) out[c * ld + r] = rows[r][c];
    }
}

static void pack_slopes(const fr_scoring *job, const patch *p) {
    const double *coef = job->coef + p->first * job->x->columns + p->column, *rows[LANES];
    for (int64_t k = 0, width; k < p->outputs; k += width) {
        width = strip_width(p->outputs - k);
        for (int64_t v = 0; v < width; v += LANES) {
            for (int r = 0; r < LANES; r++)
                rows[r] = coef + fr_min(k + v + r, p->outputs - 1) * job->x->columns;
            transpose_rows(rows, p->depth, p->slopes + k * p->depth + v, width);
        }
    }
}

/* Prefetches the cache lines `done` to `until` of each of TILE_ROWS rows. Returns `until`. */
static int64_t fetch_lines(uintptr_t rows, int64_t stride, int64_t done, int64_t until) {
    for (; done < until; done++) {
        FR_UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            __builtin_prefetch((const void *)(rows + (uintptr_t)(r * stride + 64 * done)), 0, 2);
        }
    }
    return done;
}

FR_INLINE void add_strip(int vectors, tile_operand rows, const double *strip, int64_t depth,
                         double *sums, int64_t ld) {
    const tile_operand slopes = {strip, 1, LANES, vectors * LANES};
    rows.vector = LANES * rows.item;
    tile_product(false, TILE_ROWS, vectors, rows, slopes, depth, 1, sums, ld, NULL);
}

static void add_patch(const fr_scoring *job, const patch *p) {
    const fr_design *x = job->x;
    const int64_t item = fr_item_bytes(x), ld = fr_padded(job->outputs), depth = p->depth;
    const int64_t lines = x->column_stride == 1 ? depth * item / 64 + 1 : 0;
    const int64_t share = fr_ceil_div(lines, fr_ceil_div(p->outputs, STRIP));
    for (int64_t i = 0; i < job->rows; i += TILE_ROWS) {
        const int64_t origin = (job->start + i) * x->row_stride + p->column * x->column_stride;
        const bool in_place = holds_doubles(x) && i + TILE_ROWS <= job->rows;
        for (int64_t r = 0; !in_place && r < TILE_ROWS; r++) {
            const int64_t first = origin + fr_min(r, job->rows - 1 - i) * x->row_stride;
            FR_KERNELS(fr_items).read(x, first, x->column_stride, depth, 0, p->copy + r * depth);
        }
        const tile_operand a = {.at = in_place ? (const double *)x->values + origin : p->copy,
                                .item = in_place ? x->row_stride : depth,
                                .depth = 1};
        const uintptr_t next =
            (uintptr_t)x->values + (uintptr_t)((origin + TILE_ROWS * x->row_stride) * item);
        for (int64_t k = 0, width, fetched = 0; k < p->outputs; k += width) {
            const double *b = p->slopes + k * depth;
            double *c = p->sums + i * ld + p->first + k;
            fetched =
                fetch_lines(next, x->row_stride * item, fetched, fr_min(lines, fetched + share));
            width = strip_width(p->outputs - k);
            if (width == 3 * LANES)
                add_strip(3, a, b, depth, c, ld);
            else if (width == 2 * LANES)
                add_strip(2, a, b, depth, c, ld);
            else
                add_strip(1, a, b, depth, c, ld);
        }
    }
}

static void add(const fr_scoring *job) {
    const int64_t columns = job->x->columns, ld = fr_padded(job->outputs);
    const int64_t depth = fr_padded(fr_ceil_div(columns, fr_ceil_div(columns, DEPTH)));
    patch p = {.slopes = job->scratch, .copy = job->scratch + CHUNK * DEPTH};
    p.sums = p.copy + TILE_ROWS * DEPTH;
    fr_zero(p.sums, sums_size(job->ld, job->outputs));
    for (p.column = 0; p.column < columns; p.column += depth) {
        for (p.first = 0; p.first < job->outputs; p.first += CHUNK) {
            p.depth = fr_min(depth, columns - p.column);
            p.outputs = fr_min(CHUNK, job->outputs - p.first);
            pack_slopes(job, &p);
            add_patch(job, &p);
        }
    }
    for (int64_t i = 0; i < job->rows; i += LANES) {
        for (int64_t k = 0; k < job->outputs; k += LANES) {
            vec square[LANES];
            FR_UNROLL for (int r = 0; r < LANES; r++) square[r] = vload(p.sums + (i + r) * ld + k);
            vtranspose(square);
            for (int64_t r = 0; r < fr_min(LANES, job->outputs - k); r++)
                vadd_to(job->z + (k + r) * job->ld + i, square[r]);
        }
    }
}

const fr_tiled_score_kernels FR_KERNELS(fr_tiled_scorer) = {suits, plan, add};
