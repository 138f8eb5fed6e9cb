/* CSR and CSC designs. A block is a set of *lines*, each a run of stored entries: its rows in CSR,
 * and in CSC the part of each column that lies within its rows. A product is then either a sum
 * along each line or a scatter from it, and the two formats swap the roles. */
#include "design/formats.h"
#include "design/pass.h"
#include "linalg/double_double.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "simd/vector.h"

/* Lines that are on average longer than SHORT_LINE gain nothing from multiply_short_lines, which
 * takes a STRETCH of each at a time. Nor do FEW_ROWS, whose ends the CPU learns from pass to pass.
 */
enum { SHORT_LINE = 16, FEW_ROWS = 8192, STRETCH = 4 * LANES };
enum { MOST_BANDS = 4 }; /* see gram_job; each band reads every row again */

typedef struct {
    int64_t column;
    double value;
} entry;

/* Stands at the start of the block's scratch. */
typedef struct {
    int64_t lines;
    int64_t first_index; /* the stored index of the block's first row or column */
    int64_t *begin, *end;
    int64_t reached; /* the row after the previous block */
    double *each;    /* room for multiply_short_lines, up to `work`; often there is none */
    double *work;
} sparse_view;

static sparse_view *view_of(const fr_block *block) { return (sparse_view *)block->scratch; }

static int64_t room_for_each(const fr_design *x, int64_t rows) {
    return x->by_column || x->index || x->rows <= FEW_ROWS ? 0
                                                           : SHORT_LINE * rows + fr_padded(STRETCH);
}

static fr_plan plan(const fr_design *x, fr_use use, int64_t outputs, bool sampled) {
    (void)sampled;
    int64_t rows = use == FR_USE_ROWS                    ? FR_QR_ROWS
                   : use == FR_USE_GRAM && !x->by_column ? 1024
                                                         : 256;
    /* Visiting every column must not cost much beside the entries found there. */
    if (x->by_column && use == FR_USE_PRODUCTS) {
        double wanted = 64 * (double)x->columns / (x->row_entries + 1);
        rows = fr_clamp((int64_t)wanted, 2048, fr_max(2048, x->rows / 8));
    }
    rows = fr_padded(fr_min(rows, x->rows));
    int64_t lines = x->by_column ? x->columns : rows, work = rows * fr_padded(outputs);
    if (use == FR_USE_GRAM)
        work += rows + 2 * (x->columns + 1 + outputs) * (x->by_column ? rows : MOST_BANDS);
    work += room_for_each(x, rows);
    return (fr_plan){.rows = rows, .scratch = FR_PAD + 2 * fr_padded(lines) + work + FR_PAD};
}

/* The first position in [low, high) whose index is at least `index`; it is probably near `low`. */
static int64_t search(const fr_design *x, int64_t low, int64_t high, int64_t index) {
    for (int64_t step = 1; low < high; step *= 2) {
        int64_t middle = low + fr_min(step - 1, (high - low) / 2);
        if (fr_index_at(x->indices, middle, x->long_indices) < index)
            low = middle + 1;
        else
            high = middle;
        step = fr_min(step, high - low);
    }
    return low;
}

static void open(fr_block *block) {
    const fr_design *x = block->x;
    sparse_view *view = view_of(block);
    int64_t room = fr_padded(x->by_column ? x->columns : block->plan->rows);
    view->lines = x->by_column ? x->columns : block->rows;
    view->first_index = x->by_column ? block->start : 0;
    view->begin = (int64_t *)(block->scratch + FR_PAD);
    view->end = view->begin + room;
    view->each = block->scratch + FR_PAD + 2 * room;
    view->work = view->each + room_for_each(x, block->plan->rows);
    bool follows = block->start > 0 && block->start == view->reached;
    for (int64_t line = 0; line < view->lines; line++) {
        int64_t at = x->by_column ? line : fr_stored_row(x, block->start + line);
        int64_t begin = fr_index_at(x->starts, at, x->long_indices);
        int64_t end = fr_index_at(x->starts, at + 1, x->long_indices);
        if (x->by_column) {
            begin = follows ? view->end[line] : search(x, begin, end, block->start);
            end = search(x, begin, end, block->start + block->rows);
        }
        view->begin[line] = begin, view->end[line] = end;
    }
    view->reached = block->start + block->rows;
}

/* How an entry's value is read. The first two are constants in the hot loops. */
typedef struct {
    bool float32, long_indices, by_column;
    const void *values, *indices;
    int64_t first_index;
    const double *shift, *scale; /* NULL for none; with a scale the value is squared */
} reader;

FR_INLINE reader reader_for(const fr_block *block) {
    const fr_design *x = block->x;
    return (reader){x->float32,
                    x->long_indices,
                    x->by_column,
                    x->values,
                    x->indices,
                    view_of(block)->first_index,
                    block->standardisation->shifted ? block->standardisation->shift : NULL,
                    NULL};
}

FR_INLINE int64_t index_of(reader r, int64_t at) {
    return fr_index_at(r.indices, at, r.long_indices) - r.first_index;
}

FR_INLINE double value_of(reader r, int64_t line, int64_t at) {
    double value = fr_value_at(r.values, at, r.float32);
    int64_t column = r.by_column ? line : index_of(r, at);
    if (r.shift) value -= r.shift[column];
    if (!r.scale) return value;
    value *= r.scale[column], value *= value;
    return value < 1e300 ? value : 1e300; /* a row of zero weight may hold anything */
}

FR_INLINE void sum_line(reader r, int vectors, int64_t line, int64_t at, int64_t end,
                        const double *from, int64_t stride, double *to) {
    if (vectors == 0) {
        double sums[2] = {0, 0};
        for (; at + 1 < end; at += 2) {
            sums[0] += value_of(r, line, at) * from[index_of(r, at)];
            sums[1] += value_of(r, line, at + 1) * from[index_of(r, at + 1)];
        }
        if (at < end) sums[0] += value_of(r, line, at) * from[index_of(r, at)];
        *to += sums[0] + sums[1];
        return;
    }
    vec sums[4] = {0};
    for (; at < end; at++) {
        vec value = vset(value_of(r, line, at));
        const double *row = from + index_of(r, at) * stride;
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            sums[v] = vfma(value, vload(row + v * LANES), sums[v]);
        }
    }
    FR_UNROLL for (int v = 0; v < vectors; v++) vadd_to(to + v * LANES, sums[v]);
}

FR_INLINE void scatter_line(reader r, int vectors, int64_t line, int64_t at, int64_t end,
                            const double *from, int64_t stride, double *to) {
    if (vectors == 0) {
        for (double factor = *from; at < end; at++)
            to[index_of(r, at)] += value_of(r, line, at) * factor;
        return;
    }
    vec factors[4];
    FR_UNROLL for (int v = 0; v < vectors; v++) factors[v] = vload(from + v * LANES);
    for (; at < end; at++) {
        vec value = vset(value_of(r, line, at));
        double *row = to + index_of(r, at) * stride;
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            vstore(row + v * LANES, vfma(value, factors[v], vload(row + v * LANES)));
        }
    }
}

/* The CPU cannot predict where a short line ends, and each time it starts its loads afresh. So the
 * entries of a block's adjacent lines are visited in one loop, and `each` holds a value for every
 * entry, which whole vectors pass from or to the lines. For a single output. */
FR_INLINE void multiply_short_lines(reader r, const sparse_view *view, bool scatter,
                                    const double *from, double *to) {
    double *each = view->each;
    const int64_t begin = view->begin[0], count = view->end[view->lines - 1] - begin;
    for (int64_t k = 0; !scatter && k < count; k++)
        each[k] = value_of(r, 0, begin + k) * from[index_of(r, begin + k)];
    for (int64_t line = 0; line < view->lines; line++) {
        const int64_t end = view->end[line] - begin;
        vec sum = vset(0);
        for (int64_t at = view->begin[line] - begin; at < end; at += STRETCH) {
            FR_UNROLL for (int k = 0; k < STRETCH; k += LANES) {
                if (scatter)
                    vstore(each + at + k, vset(from[line]));
                else
                    sum += vkeep(vfirst(end - at - k), vload(each + at + k));
            }
        }
        if (!scatter) to[line] += vsum(sum);
    }
    for (int64_t k = 0; scatter && k < count; k++)
        to[index_of(r, begin + k)] += value_of(r, 0, begin + k) * each[k];
}

/* `vectors` is 0 for a single output. */
FR_INLINE void multiply_lines(reader r, int vectors, const sparse_view *view, bool scatter,
                              const double *from, int64_t stride, double *to) {
    for (int64_t line = 0; line < view->lines; line++) {
        int64_t begin = view->begin[line], end = view->end[line];
        if (scatter)
            scatter_line(r, vectors, line, begin, end, from + line * stride, stride, to);
        else
            sum_line(r, vectors, line, begin, end, from, stride, to + line * stride);
    }
}

FR_INLINE void multiply_outputs(reader r, const sparse_view *view, bool scatter, const double *from,
                                int64_t outputs, double *to) {
    if (outputs == 1) {
        multiply_lines(r, 0, view, scatter, from, 1, to);
        return;
    }
    for (int64_t k = 0; k < outputs; k += 4 * LANES) {
        int64_t vectors = fr_min(4, fr_ceil_div(outputs - k, LANES));
        FR_UNROLL for (int count = 1; count <= 4; count++) {
            if (vectors == count)
                multiply_lines(r, count, view, scatter, from + k, fr_padded(outputs), to + k);
        }
    }
}

FR_INLINE reader plain(reader r, bool float32, bool long_indices) {
    r.float32 = float32, r.long_indices = long_indices, r.shift = r.scale = NULL;
    return r;
}

/* A single output, of a CSR block whose rows are adjacent. Inlined among the other products, its
 * innermost loops would run short of registers. */
__attribute__((noinline)) static void multiply_adjacent_rows(reader r, const sparse_view *view,
                                                             bool scatter, const double *from,
                                                             double *to) {
    const bool short_rows = view->each != view->work &&
                            view->end[view->lines - 1] - view->begin[0] <= SHORT_LINE * view->lines;
    r.first_index = 0, r.by_column = false;
    FR_UNROLL for (int type = 0; type < 8; type++) {
        if (type != r.float32 + 2 * r.long_indices + 4 * scatter) continue;
        if (short_rows)
            multiply_short_lines(plain(r, type & 1, type & 2), view, type & 4, from, to);
        else
            multiply_lines(plain(r, type & 1, type & 2), 0, view, type & 4, from, 1, to);
    }
}

static void multiply(const fr_block *block, reader r, bool scatter, const double *from,
                     int64_t outputs, double *to) {
    const sparse_view *view = view_of(block);
    if (r.shift || r.scale) {
        multiply_outputs(r, view, scatter, from, outputs, to);
        return;
    }
    if (outputs == 1 && !r.by_column && !block->x->index) {
        multiply_adjacent_rows(r, view, scatter, from, to);
        return;
    }
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type == r.float32 + 2 * r.long_indices)
            multiply_outputs(plain(r, type & 1, type & 2), view, scatter, from, outputs, to);
    }
}

static void linear_predictor(fr_block *block, const double *coef, const double *intercept,
                             int64_t count, double *z) {
    int64_t stride = fr_output_stride(count);
    double *by_row = view_of(block)->work;
    fr_zero(by_row, block->ld * stride);
    multiply(block, reader_for(block), block->x->by_column, coef, count, by_row);
    for (int64_t k = 0; k < count; k++) {
        for (int64_t i = 0; i < block->ld; i++)
            z[k * block->ld + i] = by_row[i * stride + k] + intercept[k];
    }
}

static void add_transposed(fr_block *block, reader r, const double *v, int64_t count, double *sum) {
    if (count > 1) {
        int64_t stride = fr_output_stride(count);
        double *by_row = view_of(block)->work;
        fr_zero(by_row, block->rows * stride);
        FR_KERNELS(fr_linalg).transpose(v, block->ld, by_row, stride, count, block->rows);
        v = by_row;
    }
    multiply(block, r, !block->x->by_column, v, count, sum);
}

static void transposed(fr_block *block, const double *v, int64_t count, double *sum) {
    add_transposed(block, reader_for(block), v, count, sum);
}

static void squares(fr_block *block, const double *v, int64_t count, double *sum) {
    reader r = reader_for(block);
    r.scale = block->standardisation->scale;
    add_transposed(block, r, v, count, sum);
}

/* Runs the statement after it for each stored entry, with its `i`, `j` and `value` in scope. */
#define EACH_ENTRY(block, r)                                                                       \
    for (int64_t line = 0; line < view_of(block)->lines; line++)                                   \
        for (int64_t at = view_of(block)->begin[line], end = view_of(block)->end[line], i, j;      \
             at < end &&                                                                           \
             (i = r.by_column ? index_of(r, at) : line, j = r.by_column ? line : index_of(r, at),  \
             value = value_of(r, line, at), true);                                                 \
             at++)

FR_INLINE void add_moment(fr_moments m, int64_t j, double value, double weight, double scale) {
    j *= m.stride;
    if (m.missing && value != value) m.missing[j] += weight, value = 0;
    double weighted = value * weight * scale, above = m.above[j], below = m.below[j];
    m.sum[j] += weighted;
    if (!(weight > 0)) return;
    m.squares[j] += weighted * (value * scale);
    m.above[j] = vmax(vset(value), vset(above))[0];
    m.below[j] = vmax(vset(-value), vset(below))[0];
    m.stored[j]++;
}

static void moments(fr_block *block, const fr_moments *sums) {
    const reader r = reader_for(block);
    const sparse_view *view = view_of(block);
    fr_moments m = *sums;
    const double *weight = block->weight, *scale = block->standardisation->scale;
    double value;
    if (r.by_column || r.shift || m.missing || block->x->index || block->data->weights) {
        EACH_ENTRY(block, r) add_moment(m, j, value, weight[i], scale[j]);
        return;
    }
    /* The rows are alike, and one loop over all their entries has no ends of rows to mispredict. */
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type != r.float32 + 2 * r.long_indices) continue;
        for (int64_t at = view->begin[0], end = view->end[view->lines - 1]; at < end; at++) {
            int64_t j = fr_index_at(r.indices, at, type & 2);
            add_moment(m, j, fr_value_at(r.values, at, type & 1), 1, scale[j]);
        }
    }
}

FR_INLINE void exact_product(fr_block *block, bool along_rows, fr_exact v, fr_exact sum) {
    reader r = reader_for(block);
    r.shift = NULL;
    double value;
    EACH_ENTRY(block, r) {
        int64_t to = along_rows ? i : j, from = along_rows ? j : i;
        fr_dd total = fr_dd_add_product((fr_dd){sum.high[to], sum.low[to]}, value,
                                        (fr_dd){v.high[from], v.low[from]});
        sum.high[to] = total.high, sum.low[to] = total.low;
    }
}

static void exact_linear_predictor(fr_block *block, fr_exact coef, fr_exact z) {
    exact_product(block, true, coef, z);
}

static void exact_transposed(fr_block *block, fr_exact v, fr_exact sum) {
    exact_product(block, false, v, sum);
}

static void rows(fr_block *block, const double *factor, double *out, int64_t ld) {
    const reader r = reader_for(block);
    for (int64_t i = 0; i < block->ld; i++) fr_zero(out + i * ld, fr_padded(block->x->columns));
    double value;
    EACH_ENTRY(block, r) out[i * ld + j] = value * factor[i] * block->standardisation->scale[j];
}

/* Adds the rows of the Gram matrix that belong to entries a..height-1, `group` at a time so that
 * they share their loads, as far as whole groups go. Returns the next entry. */
FR_INLINE int64_t add_gram_rows(int group, const entry *row, int64_t a, int64_t height,
                                int64_t width, double weight, double *sum, int64_t ld) {
    for (; a + group <= height; a += group) {
        double factor[4], *to[4];
        FR_UNROLL for (int k = 0; k < group; k++) {
            factor[k] = weight * row[a + k].value, to[k] = sum + row[a + k].column * ld;
            FR_UNROLL for (int b = k; b < group; b++) to[k][row[a + b].column] +=
                factor[k] * row[a + b].value;
        }
        for (int64_t b = a + group; b < width; b++) {
            const entry e = row[b];
            FR_UNROLL for (int k = 0; k < group; k++) to[k][e.column] += factor[k] * e.value;
        }
    }
    return a;
}

/* `entries` holds rows in rising order of column, each followed by its extra entries: all of a CSC
 * block's, and of CSR one for each band. */
typedef struct {
    const fr_block *block;
    const fr_gram *gram;
    entry *entries;
    int64_t *ends; /* CSC only: where each row's own entries end */
    double *sum;
    int64_t bands; /* of rows of the sum, which threads add to side by side */
} gram_job;

/* Completes row i with the entry for the ones and those for the extra columns. */
static void append_extras(const gram_job *job, int64_t i, entry *end) {
    const int64_t columns = job->block->x->columns;
    *end++ = (entry){columns, 1};
    for (int64_t e = 0; e < job->gram->extra_count; e++)
        end[e] = (entry){columns + 1 + e, job->gram->extra[e * job->block->ld + i]};
}

/* Adds a row of `count` entries of its own to the rows top..bottom-1 of the sum. */
static void add_row_gram(const gram_job *job, int64_t i, const entry *row, int64_t count,
                         int64_t top, int64_t bottom) {
    const fr_gram *gram = job->gram;
    const int64_t columns = job->block->x->columns, ld = fr_gram_ld(columns, gram->extra_count);
    const int64_t width = count + 1 + gram->extra_count;
    int64_t first = 0, height = count + 1;
    for (int64_t a = 0; job->bands > 1 && a <= count; a++)
        first += row[a].column < top, height -= row[a].column >= bottom;
    for (int64_t c = 0; c < gram->count; c++) {
        double *sum = job->sum + c * fr_gram_size(columns, gram->extra_count);
        const double weight = gram->weights ? gram->weights[c * job->block->ld + i] : 1;
        const int64_t a = add_gram_rows(4, row, first, height, width, weight, sum, ld);
        add_gram_rows(1, row, a, height, width, weight, sum, ld);
    }
}

/* The first row of a band. All bands have the same share of the triangle. */
static int64_t top_of_band(const gram_job *job, int64_t band) {
    const double below = __builtin_sqrt(1 - (double)band / (double)job->bands);
    return (int64_t)((double)(job->block->x->columns + 1) * (1 - below));
}

static void add_band(void *context, int64_t band, int thread) {
    (void)thread;
    const gram_job *job = context;
    const fr_block *block = job->block;
    const int64_t top = top_of_band(job, band), bottom = top_of_band(job, band + 1);
    const int64_t extras = 1 + job->gram->extra_count;
    if (block->x->by_column) {
        for (int64_t i = 0, begin = 0; i < block->rows; begin = job->ends[i++] + extras)
            add_row_gram(job, i, job->entries + begin, job->ends[i] - begin, top, bottom);
        return;
    }
    const sparse_view *view = view_of(block);
    const reader r = reader_for(block);
    const double *scale = block->standardisation->scale;
    entry *row = job->entries + band * (block->x->columns + extras);
    for (int64_t i = 0; i < block->rows; i++) {
        int64_t count = 0;
        for (int64_t at = view->begin[i]; at < view->end[i]; at++) { /* an insertion sort */
            int64_t j = index_of(r, at), place = count++;
            for (; place > 0 && row[place - 1].column > j; place--) row[place] = row[place - 1];
            row[place] = (entry){j, value_of(r, i, at) * scale[j]};
        }
        append_extras(job, i, row + count);
        add_row_gram(job, i, row, count, top, bottom);
    }
}

/* A counting sort of a CSC block. */
static void sort_by_row(const gram_job *job) {
    const fr_block *block = job->block;
    const reader r = reader_for(block);
    int64_t *ends = job->ends;
    double value;
    memset(ends, 0, (size_t)block->ld * sizeof *ends);
    EACH_ENTRY(block, r) ends[i]++, (void)j, (void)value;
    for (int64_t i = 0, total = 0; i < block->rows; i++) {
        const int64_t count = ends[i];
        ends[i] = total;
        append_extras(job, i, job->entries + total + count);
        total += count + 1 + job->gram->extra_count;
    }
    EACH_ENTRY(block, r)
    job->entries[ends[i]++] = (entry){j, value * block->standardisation->scale[j]};
}

static void gram(fr_block *block, const fr_gram *gram, double *sum) {
    int64_t *ends = (int64_t *)view_of(block)->work;
    const double work = (double)(block->rows * gram->count) * fr_gram_work(block->x, false);
    gram_job job = {block, gram, (entry *)(ends + block->ld), ends, sum, 1};
    if (block->x->by_column) sort_by_row(&job);
    if (block->team) job.bands = fr_threads_for(block->team, MOST_BANDS, work);
    if (job.bands > 1) /* a failure stays in the run, where the pass finds it */
        fr_parallel_for(block->team, job.bands, work, add_band, &job);
    else
        add_band(&job, 0, 0);
}

const fr_design_ops FR_KERNELS(fr_sparse) = {
    .sparse = true,
    .plan = plan,
    .open = open,
    .linear_predictor = linear_predictor,
    .transposed = transposed,
    .squares = squares,
    .moments = moments,
    .exact_linear_predictor = exact_linear_predictor,
    .exact_transposed = exact_transposed,
    .gram = gram,
    .rows = rows,
};
