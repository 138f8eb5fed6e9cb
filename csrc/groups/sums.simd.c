#include "groups/sums.h"
#include "design/formats.h"
#include "groups/small_system.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

enum { BLOCK = 256, BATCH = 256 }; /* rows, and groups, in a task */
enum { AHEAD = 12 };               /* rows whose groups' sums are prefetched */
enum { WIDTH = FR_SUMS_COLUMNS + 2 };
/* How much larger a sum of squares may be about a group's first row than about its mean. */
static const double WORST_INFLATION = 1e6;

/* A row is (1, x, y), padded to `stride`. */
FR_INLINE int64_t stride_for(int64_t columns) { return fr_round_up(columns + 2, LANES); }

/* The normal equations keep each row from the vector that holds its diagonal on. The first
 * entry of row 1, which row 0 repeats, holds the sum of w y^2 instead. */
FR_INLINE int64_t row_start(int64_t columns, int64_t i) {
    int64_t at = 0;
    FR_UNROLL for (int64_t k = 0; k < i; k++) at += stride_for(columns) - k / LANES * LANES;
    return at;
}

FR_INLINE int64_t size_for(int64_t columns) { return row_start(columns, columns + 1); }

typedef struct {
    const fr_groups *groups;
    int64_t columns, size;
    double *shifts, *means; /* [group][stride]: subtracted from its rows in the two passes */
    double *coef;           /* [group][stride], with -1 for y */
    double *equations;      /* [group][size] */
    double *gradients;      /* [group][stride]: the sums of w r times (1, x, r) */
    bool *solvable;         /* the group's equations could be inverted */
    bool *pending;
} sums;

/* Calls kernel(columns, s, ...) with the number of columns as a constant. */
#define WITH_COLUMNS(kernel, s, ...)                                                               \
    ((s)->columns == 1   ? kernel(1, s, __VA_ARGS__)                                               \
     : (s)->columns == 2 ? kernel(2, s, __VA_ARGS__)                                               \
     : (s)->columns == 3 ? kernel(3, s, __VA_ARGS__)                                               \
     : (s)->columns == 4 ? kernel(4, s, __VA_ARGS__)                                               \
     : (s)->columns == 5 ? kernel(5, s, __VA_ARGS__)                                               \
                         : kernel(FR_SUMS_COLUMNS, s, __VA_ARGS__))

FR_INLINE void stage_rows(bool float32, const fr_data *data, int64_t columns, int64_t start,
                          int64_t rows, double *out) {
    const fr_design x = *data->x;
    const int64_t stride = stride_for(columns);
    const double *y = (const double *)data->y + start;
    int64_t first[FR_SUMS_COLUMNS];
    for (int64_t j = 0; j < columns; j++) first[j] = fr_column_start(&x, j) + start * x.row_stride;
    for (int64_t i = 0; i < rows; i++, out += stride) {
        for (int64_t j = 0; j < columns; j++)
            out[1 + j] = fr_value_at(x.values, first[j] + i * x.row_stride, float32);
        out[1 + columns] = y[i];
    }
}

/* Writes x and y into rows of zeros. A shift of -1 then makes the first entry a 1. */
FR_INLINE void stage(const fr_data *data, int64_t columns, int64_t start, int64_t rows,
                     double *out) {
    if (data->x->float32)
        stage_rows(true, data, columns, start, rows, out);
    else
        stage_rows(false, data, columns, start, rows, out);
}

FR_INLINE void prefetch(const double *from, int64_t count) {
    FR_UNROLL for (int64_t at = 0; at < count; at += 8) __builtin_prefetch(from + at);
}

/* In these two, d is a shifted row. */
FR_INLINE void add_row_to_equations(int64_t columns, const vec *d, double w, double *sum) {
    const vec y = vset(d[(columns + 1) / LANES][(columns + 1) % LANES]);
    FR_UNROLL for (int j = 0; j <= columns; j++) {
        const vec factor = vset((w * d[j / LANES])[j % LANES]);
        FR_UNROLL for (int k = j / LANES; k < stride_for(columns) / LANES; k++, sum += LANES) {
            const bool holds_y_squares = j == 1 && k == 0;
            const vec a = holds_y_squares ? vselect(vfirst(1), w * y, factor) : factor;
            const vec b = holds_y_squares ? vselect(vfirst(1), y, d[k]) : d[k];
            vstore(sum, vfma(a, b, vload(sum)));
        }
    }
}

/* Replaces the row's y with its residual. */
FR_INLINE void add_row_to_gradient(int64_t columns, vec *d, double w, const double *coef,
                                   double *sum) {
    const int64_t vectors = stride_for(columns) / LANES, y = columns + 1;
    vec terms = vset(0);
    FR_UNROLL for (int k = 0; k < vectors; k++) terms = vfma(d[k], vload(coef + k * LANES), terms);
    const vec r = vset(-vsum(terms));
    d[y / LANES] = vselect(vfirst(y % LANES + 1) & ~vfirst(y % LANES), r, d[y / LANES]);
    FR_UNROLL for (int k = 0; k < vectors; k++) {
        vstore(sum + k * LANES, vfma(w * r, d[k], vload(sum + k * LANES)));
    }
}

FR_INLINE void add_block(int64_t columns, const sums *job, bool refining, int64_t block,
                         double *sum, double *staged) {
    const sums s = *job;
    const fr_data *data = s.groups->model->data;
    const int64_t start = block * BLOCK, left = data->x->rows - start, rows = fr_min(BLOCK, left);
    const int64_t stride = stride_for(columns), size = refining ? stride : size_for(columns);
    const int32_t *codes = s.groups->codes + start;
    const double *weights = data->weights, *shifts = refining ? s.means : s.shifts;
    stage(data, columns, start, rows, staged);
    /* The next block's rows load meanwhile. The CPU follows separate columns by itself. */
    const int64_t step =
        data->x->column_starts ? 0 : data->x->row_stride * (data->x->float32 ? 4 : 8);
    const uintptr_t next = (uintptr_t)data->x->values + (uintptr_t)((start + BLOCK) * step);
    const uintptr_t next_y = (uintptr_t)data->y + (uintptr_t)(8 * (start + BLOCK));
    for (int64_t i = 0; i < rows; i++, staged += stride) {
        const int64_t g = codes[i], ahead = codes[fr_min(i + AHEAD, left - 1)];
        const double w = weights ? weights[start + i] : 1, *shift = shifts + g * stride;
        double *own = sum + g * size;
        prefetch(shifts + ahead * stride, stride), prefetch(sum + ahead * size, size);
        __builtin_prefetch((const void *)(next + (uintptr_t)(i * step)));
        __builtin_prefetch((const void *)(next_y + (uintptr_t)(8 * i)));
        vec d[WIDTH / LANES];
        FR_UNROLL for (int k = 0; k < stride / LANES; k++) {
            d[k] = vload(staged + k * LANES) - vload(shift + k * LANES);
        }
        if (refining) {
            prefetch(s.coef + ahead * stride, stride);
            add_row_to_gradient(columns, d, w, s.coef + g * stride, own);
        } else {
            add_row_to_equations(columns, d, w, own);
        }
    }
}

static void add_equations(void *context, int64_t block, double *sum, double *scratch) {
    WITH_COLUMNS(add_block, (const sums *)context, false, block, sum, scratch);
}

static void add_gradients(void *context, int64_t block, double *sum, double *scratch) {
    WITH_COLUMNS(add_block, (const sums *)context, true, block, sum, scratch);
}

/* Shifts each group by its first row of positive weight, which leaves exact zeros in a constant
 * column. Without an intercept nothing is shifted, and the column of ones is zero. */
static void choose_shifts(const sums *s) {
    const fr_groups *groups = s->groups;
    const fr_data *data = groups->model->data;
    int64_t left = groups->model->intercept ? groups->count : 0;
    for (int64_t i = 0; left && i < data->x->rows; i++) {
        double *shift = s->shifts + groups->codes[i] * stride_for(s->columns);
        if (shift[0] || (data->weights && !(data->weights[i] > 0))) continue;
        stage(data, s->columns, i, 1, shift);
        shift[0] = -1, left--;
    }
}

/* One group's equations, moved from its first row to its means, and inverted. */
typedef struct {
    small_system system;
    double matrix[WIDTH * WIDTH], right[WIDTH];
    double y_squares, raw_y_squares; /* after the move, and before */
    double error;                    /* of the matrix, in multiples of the rounding of one term */
} group_system;

FR_INLINE bool set_up(int64_t columns, const sums *s, int64_t g, group_system *out) {
    const fr_problem *model = s->groups->model;
    const int64_t width = columns + 1, stride = stride_for(columns);
    const double *row = s->equations + g * s->size, *first = s->shifts + g * stride;
    const double *ones = row, total = ones[0], share = model->intercept ? 1 / total : 0;
    small_system *system = &out->system;
    system->width = width, system->stride = stride, system->matrix = out->matrix;
    system->alpha = model->penalty.l2 * (model->penalty.for_sum ? 1 : total);
    system->rounding = 2 * fr_input_rounding(model->data->x);
    double moved[WIDTH] = {0};
    system->shift[0] = first[0];
    for (int64_t j = 1; j <= width; j++) {
        system->shift[j] = first[j] + ones[j] * share;
        moved[j] = system->shift[j] - first[j];
    }
    fr_zero(out->matrix, width * stride);
    out->raw_y_squares = row[stride];
    out->y_squares = row[stride] - moved[width] * (2 * ones[width] - moved[width] * total);
    double inflation = 0; /* how much the move shrank the sums of squares */
    bool empty = true;    /* as in a group without weight */
    /* A sum of squares may underflow where the other sums of that column do not. */
    bool in_range = out->raw_y_squares < LARGEST_SUM;
    for (int64_t i = 0; i < width; i++) {
        const double left = ones[i] - moved[i] * total;
        row -= i / LANES * LANES;
        for (int64_t j = i; j < width; j++) {
            const double value = (row[j] - moved[i] * ones[j]) - moved[j] * left;
            out->matrix[i * stride + j] = out->matrix[j * stride + i] = value;
        }
        out->right[i] = (row[width] - moved[i] * ones[width]) - moved[width] * left;
        in_range &= row[i] != 0 || (ones[i] == 0 && row[width] == 0);
        in_range &= out->raw_y_squares > 1 / LARGEST_SUM || row[width] == 0;
        system->radius[i] = row[i] != 0, empty &= row[i] == 0;
        inflation += row[i] ? row[i] / out->matrix[i * stride + i] : 1;
        row += stride;
    }
    /* Rounding that repeats, as with equal terms, grows with their number. */
    out->error = inflation / (double)width * (2 + (double)s->groups->sizes[g] / 16);
    return in_range && !empty && add_penalty(system) && inflation < WORST_INFLATION &&
           invert(system);
}

static void accept(const sums *s, int64_t g, const double *coef) {
    fr_copy(coef, s->groups->coef + g * (s->columns + 1), s->columns + 1);
    s->groups->iterations[g] = 1, s->pending[g] = false;
}

FR_INLINE void solve_groups(int64_t columns, const sums *s, int64_t batch) {
    const int64_t stride = stride_for(columns);
    for (int64_t g = batch * BATCH; g < fr_min(s->groups->count, (batch + 1) * BATCH); g++) {
        group_system own;
        const small_system *system = &own.system;
        s->solvable[g] = set_up(columns, s, g, &own);
        if (!s->solvable[g]) continue;
        double *x = s->coef + g * stride, coef[WIDTH], unexplained = own.y_squares;
        solve(system, own.right, x);
        to_user(system, x, (const double[WIDTH]){0}, system->shift[columns + 1], coef);
        for (int64_t j = 0; j <= columns; j++) unexplained -= x[j] * own.right[j];
        const double error = DBL_EPSILON * system->condition * (own.error + system->condition) *
                             (length_of(system, x) + sqrt(own.raw_y_squares));
        if (is_accurate(system, coef, unexplained > 0 ? sqrt(unexplained) : 0, error))
            accept(s, g, coef);
        x[columns + 1] = -1;
        fr_copy(system->shift, s->means + g * stride, columns + 2);
    }
}

FR_INLINE void refine_groups(int64_t columns, const sums *s, int64_t batch) {
    const int64_t width = columns + 1, stride = stride_for(columns);
    for (int64_t g = batch * BATCH; g < fr_min(s->groups->count, (batch + 1) * BATCH); g++) {
        group_system own;
        if (!s->pending[g] || !set_up(columns, s, g, &own) || !s->solvable[g]) continue;
        const double *x = s->coef + g * stride, rows = (double)s->groups->sizes[g];
        double *gradient = s->gradients + g * stride, coef[WIDTH];
        /* These sums take the rows one by one, and so gather more rounding than a panel's. */
        const refinement known = {.y_shift = own.system.shift[width],
                                  .y_norm = sqrt(own.raw_y_squares),
                                  .residual = sqrt(gradient[width]),
                                  .gradient_error = 1 + sqrt(rows) / 8,
                                  .matrix_error = own.error};
        if (refine(&own.system, x, gradient, known, coef)) accept(s, g, coef);
    }
}

static void solve_batch(void *context, int64_t batch, int thread) {
    (void)thread;
    WITH_COLUMNS(solve_groups, (const sums *)context, batch);
}

static void refine_batch(void *context, int64_t batch, int thread) {
    (void)thread;
    WITH_COLUMNS(refine_groups, (const sums *)context, batch);
}

static fr_status fit(fr_run *run, const fr_groups *groups, bool *pending) {
    const fr_design *x = groups->model->data->x;
    const int64_t count = groups->count, stride = stride_for(x->columns);
    const int64_t size = size_for(x->columns), batches = fr_ceil_div(count, BATCH);
    const double solve_work = (double)(20 * size * count);
    fr_allocation *mark = fr_mark(run);
    /* In one piece, it is large enough to get huge pages. */
    const int64_t part = fr_padded(count * stride);
    double *memory = fr_alloc_unset(run, 4 * part + count * size, sizeof *memory);
    bool *solvable = fr_alloc(run, count, sizeof *solvable);
    FR_TRY(run->status);
    fr_zero(memory, 3 * part);
    sums s = {.groups = groups,
              .columns = x->columns,
              .size = size,
              .shifts = memory,
              .means = memory + part,
              .coef = memory + 2 * part,
              .gradients = memory + 3 * part,
              .equations = memory + 4 * part,
              .solvable = solvable,
              .pending = pending};
    choose_shifts(&s);
    fr_sum pass = {.terms = fr_ceil_div(x->rows, BLOCK),
                   .size = count * size,
                   .term_work = (double)(BLOCK * (8 + size / 2)),
                   .scratch = BLOCK * stride,
                   .context = &s,
                   .add = add_equations};
    FR_TRY(fr_parallel_sum(run, &pass, s.equations));
    FR_TRY(fr_parallel_for(run, batches, solve_work, solve_batch, &s));

    /* A few rows are cheaper to gather than a second pass over all. */
    int64_t rows = 0;
    for (int64_t g = 0; g < count; g++) rows += pending[g] && solvable[g] ? groups->sizes[g] : 0;
    if (4 * rows > x->rows) {
        pass.size = count * stride, pass.add = add_gradients;
        FR_TRY(fr_parallel_sum(run, &pass, s.gradients));
        FR_TRY(fr_parallel_for(run, batches, solve_work, refine_batch, &s));
    }
    fr_release(run, mark);
    return FR_OK;
}

const fr_group_sums_kernels FR_KERNELS(fr_group_sums) = {size_for, fit};
