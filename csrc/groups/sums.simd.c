#include "groups/sums.h"
#include "design/formats.h"
#include "groups/small_system.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

enum { BLOCK = 256, AHEAD = 12, BATCH = 256, WIDTH = FR_SUMS_COLUMNS + 2 };
/* Below this, a value's square or a weight could vanish from a sum, and a column seem constant. */
static const double TINY = 1e-60;
static const double WORST_INFLATION = 1e6;

/* A row is (1, x, y), padded to `stride`. */
FR_INLINE int64_t stride_for(int64_t columns) { return fr_round_up(columns + 2, LANES); }

/* The normal equations keep each row from the vector that holds its diagonal on. */
FR_INLINE int64_t row_start(int64_t columns, int64_t i) {
    int64_t at = 0;
    for (int64_t k = 0; k < i; k++) at += stride_for(columns) - k / LANES * LANES;
    return at;
}

static int64_t size_for(int64_t columns) { return row_start(columns, columns + 1); }

typedef struct {
    const fr_groups *groups;
    int64_t columns, size;
    double *shifts, *means; /* [group][stride]: subtracted from its rows in the two passes */
    double *coef;           /* [group][stride], with -1 for y */
    double *equations;
    double *slopes; /* [group][stride]: the sums of w r times (1, x, r); then a count of TINY */
    bool *pending;
} sums;

FR_INLINE void stage_rows(bool single, const fr_data *data, int64_t columns, int64_t start,
                          int64_t rows, double *out) {
    const fr_design x = *data->x;
    const int64_t stride = stride_for(columns);
    const double *y = (const double *)data->y + start;
    int64_t first[FR_SUMS_COLUMNS];
    for (int64_t j = 0; j < columns; j++) first[j] = fr_column_start(&x, j) + start * x.row_stride;
    for (int64_t i = 0; i < rows; i++, out += stride) {
        for (int64_t j = 0; j < columns; j++)
            out[1 + j] = fr_value_at(x.values, first[j] + i * x.row_stride, single);
        out[1 + columns] = y[i];
    }
}

/* Writes x and y into rows of zeros. A shift of -1 then makes the first entry a 1. */
FR_INLINE void stage(const fr_data *data, int64_t columns, int64_t start, int64_t rows,
                     double *out) {
    if (data->x->single)
        stage_rows(true, data, columns, start, rows, out);
    else
        stage_rows(false, data, columns, start, rows, out);
}

FR_INLINE void prefetch(const double *from, int64_t count) {
    for (int64_t at = 0; at < count; at += 8) __builtin_prefetch(from + at);
}

FR_INLINE void add_block(bool refining, int64_t columns, const sums *job, int64_t block,
                         double *sum, double *staged) {
    const sums s = *job;
    const fr_data *data = s.groups->model->data;
    const int64_t start = block * BLOCK, left = data->x->rows - start, rows = fr_min(BLOCK, left);
    const int64_t stride = stride_for(columns), size = refining ? stride : size_for(columns);
    const int32_t *codes = s.groups->codes + start;
    const double *weights = data->weights, *shifts = refining ? s.means : s.shifts;
    const vmask y_lane = vfirst((columns + 1) % LANES + 1) & ~vfirst((columns + 1) % LANES);
    vmask tiny = {0};
    stage(data, columns, start, rows, staged);
    for (int64_t i = 0; i < rows; i++, staged += stride) {
        const int64_t g = codes[i], ahead = codes[fr_min(i + AHEAD, left - 1)];
        const double w = weights ? weights[start + i] : 1, *shift = shifts + g * stride;
        double *own = sum + g * size;
        prefetch(shifts + ahead * stride, stride), prefetch(sum + ahead * size, size);
        vec d[WIDTH / LANES];
        FR_UNROLL for (int k = 0; k < stride / LANES; k++) {
            d[k] = vload(staged + k * LANES) - vload(shift + k * LANES);
        }
        if (refining) {
            prefetch(s.coef + ahead * stride, stride);
            vec terms = vset(0);
            FR_UNROLL for (int k = 0; k < stride / LANES; k++) {
                terms = vfma(d[k], vload(s.coef + g * stride + k * LANES), terms);
                tiny |= (vmask)(vabs(d[k]) < TINY) & (vmask)(vabs(d[k]) > 0.0);
            }
            if (w < TINY && w > 0) tiny = ~(vmask){0};
            const vec r = vset(-vsum(terms));
            d[(columns + 1) / LANES] = vselect(y_lane, r, d[(columns + 1) / LANES]);
            FR_UNROLL for (int k = 0; k < stride / LANES; k++) {
                vstore(own + k * LANES, vfma(w * r, d[k], vload(own + k * LANES)));
            }
            continue;
        }
        FR_UNROLL for (int j = 0; j <= columns; j++) {
            const vec factor = vset(w * d[j / LANES][j % LANES]);
            FR_UNROLL for (int k = j / LANES; k < stride / LANES; k++, own += LANES) {
                vstore(own, vfma(factor, d[k], vload(own)));
            }
        }
    }
    if (refining) sum[s.groups->count * stride] += vsum(vkeep(tiny, vset(1)));
}

FR_INLINE void add_any_block(bool refining, const sums *s, int64_t block, double *sum,
                             double *scratch) {
    switch (s->columns) {
    case 1: add_block(refining, 1, s, block, sum, scratch); break;
    case 2: add_block(refining, 2, s, block, sum, scratch); break;
    case 3: add_block(refining, 3, s, block, sum, scratch); break;
    case 4: add_block(refining, 4, s, block, sum, scratch); break;
    case 5: add_block(refining, 5, s, block, sum, scratch); break;
    default: add_block(refining, FR_SUMS_COLUMNS, s, block, sum, scratch);
    }
}

static void add_equations(void *context, int64_t block, double *sum, double *scratch) {
    add_any_block(false, context, block, sum, scratch);
}

static void add_slopes(void *context, int64_t block, double *sum, double *scratch) {
    add_any_block(true, context, block, sum, scratch);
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
    double inflation; /* the most that the move shrank a sum of squares by */
} group_system;

static bool set_up(const sums *s, int64_t g, group_system *out) {
    const fr_glm *model = s->groups->model;
    const int64_t width = s->columns + 1, stride = stride_for(s->columns);
    const double *row = s->equations + g * s->size, *first = s->shifts + g * stride;
    const double *ones = row, total = ones[0], share = model->intercept ? 1 / total : 0;
    small_system *system = &out->system;
    system->width = width, system->stride = stride, system->matrix = out->matrix;
    system->alpha = model->alpha * (model->alpha_is_for_sum ? 1 : total);
    system->rounding = 2 * fr_input_rounding(model->data->x);
    double moved[WIDTH] = {0};
    system->shift[0] = first[0];
    for (int64_t j = 1; j <= width; j++) {
        system->shift[j] = first[j] + ones[j] * share;
        moved[j] = system->shift[j] - first[j];
    }
    fr_zero(out->matrix, WIDTH * WIDTH);
    out->inflation = 1;
    bool empty = true; /* as in a group without weight */
    for (int64_t i = 0; i < width; i++) {
        const double left = ones[i] - moved[i] * total;
        row -= i / LANES * LANES;
        for (int64_t j = i; j < width; j++) {
            const double value = (row[j] - moved[i] * ones[j]) - moved[j] * left;
            out->matrix[i * stride + j] = out->matrix[j * stride + i] = value;
        }
        out->right[i] = (row[width] - moved[i] * ones[width]) - moved[width] * left;
        system->reach[i] = row[i] != 0, empty &= row[i] == 0;
        if (row[i] > out->inflation * out->matrix[i * stride + i])
            out->inflation = row[i] / out->matrix[i * stride + i];
        row += stride;
    }
    return !empty && add_penalty(system) && out->inflation < WORST_INFLATION && invert(system);
}

static void solve_batch(void *context, int64_t batch, int thread) {
    (void)thread;
    const sums *s = context;
    const int64_t stride = stride_for(s->columns);
    for (int64_t g = batch * BATCH; g < fr_min(s->groups->count, (batch + 1) * BATCH); g++) {
        group_system own;
        if (!set_up(s, g, &own)) continue;
        solve(&own.system, own.right, s->coef + g * stride);
        s->coef[g * stride + s->columns + 1] = -1;
        fr_copy(own.system.shift, s->means + g * stride, s->columns + 2);
    }
}

static void refine_batch(void *context, int64_t batch, int thread) {
    (void)thread;
    const sums *s = context;
    const int64_t width = s->columns + 1, stride = stride_for(s->columns);
    for (int64_t g = batch * BATCH; g < fr_min(s->groups->count, (batch + 1) * BATCH); g++) {
        group_system own;
        if (!set_up(s, g, &own)) continue;
        const double *x = s->coef + g * stride, rows = (double)s->groups->sizes[g];
        double *slope = s->slopes + g * stride, explained = 0, coef[WIDTH];
        for (int64_t j = 0; j < width; j++) explained += x[j] * own.right[j];
        /* These sums run through the rows one by one, and so gather more rounding than a panel's.
         */
        const refinement known = {.y_shift = own.system.shift[width],
                                  .y_norm = sqrt(slope[width] + fabs(explained)),
                                  .residual = sqrt(slope[width]),
                                  .slope_error = 1 + sqrt(rows) / 8,
                                  .matrix_error = own.inflation * (1 + rows / 8)};
        if (!(known.y_norm < 1e50) || !refine(&own.system, x, slope, known, coef)) continue;
        fr_copy(coef, s->groups->coef + g * width, width);
        s->groups->iterations[g] = 1, s->pending[g] = false;
    }
}

static fr_status fit(fr_run *run, const fr_groups *groups, bool *pending) {
    const fr_design *x = groups->model->data->x;
    const int64_t count = groups->count, stride = stride_for(x->columns);
    const int64_t size = size_for(x->columns), batches = fr_ceil_div(count, BATCH);
    const double solve_work = (double)(20 * size * count);
    fr_allocation *mark = fr_mark(run);
    sums s = {.groups = groups,
              .columns = x->columns,
              .size = size,
              .shifts = fr_doubles(run, count * stride),
              .means = fr_doubles(run, count * stride),
              .coef = fr_doubles(run, count * stride),
              .equations = fr_alloc_unset(run, count * size, sizeof(double)),
              .slopes = fr_alloc_unset(run, count * stride + 1, sizeof(double)),
              .pending = pending};
    FR_TRY(run->status);
    choose_shifts(&s);
    fr_sum pass = {.terms = fr_ceil_div(x->rows, BLOCK),
                   .size = count * size,
                   .term_work = (double)(BLOCK * (8 + size / 2)),
                   .scratch = BLOCK * stride,
                   .context = &s,
                   .add = add_equations};
    FR_TRY(fr_parallel_sum(run, &pass, s.equations));
    FR_TRY(fr_parallel_for(run, batches, solve_work, solve_batch, &s));
    pass.size = count * stride + 1, pass.add = add_slopes;
    FR_TRY(fr_parallel_sum(run, &pass, s.slopes));
    if (s.slopes[count * stride] == 0)
        FR_TRY(fr_parallel_for(run, batches, solve_work, refine_batch, &s));
    fr_release(run, mark);
    return FR_OK;
}

const fr_group_sums_kernels FR_KERNELS(fr_group_sums) = {size_for, fit};
