#include "predict/predict.h"
#include "design/columns.h"
#include "design/formats.h"
#include "design/items.h"
#include "linalg/kernels.h"
#include "predict/in_place.h"
#include "runtime/parallel.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

int64_t fr_decoded_width(fr_decoding decoding, int64_t outputs) {
    return decoding < FR_VOTES ? outputs : (int64_t)((1 + sqrt(1 + 8 * (double)outputs)) / 2);
}

/* A block's arrays: one for the first of two classes, the outputs, and what pairs decode to. */
static int64_t count_arrays(const fr_prediction *p) {
    return 1 + p->outputs +
           (p->decoding < FR_VOTES ? 0 : fr_decoded_width(p->decoding, p->outputs));
}

static double output_work(const fr_prediction *p) {
    bool plain = (p->output == FR_LINEAR_PREDICTORS || p->output == FR_CLASSES) && !p->decoding;
    return (plain ? 3 : 10) * (double)p->outputs;
}

FR_INLINE void copy_labels(size_t bytes, const char *labels, const int64_t *best, int64_t rows,
                           char *out) {
    for (int64_t i = 0; i < rows; i++)
        memcpy(out + (size_t)i * bytes, labels + (size_t)best[i] * bytes, bytes);
}

static void store_classes(const fr_prediction *p, int64_t start, int64_t rows, int64_t classes,
                          const double *z) {
    enum { PIECE = 256 };
    int64_t best[PIECE];
    for (int64_t i = 0; i < rows; i += PIECE) {
        const int64_t count = fr_min(PIECE, rows - i), bytes = p->labels ? p->label_bytes : 8;
        char *out = (char *)p->out + (start + i) * bytes;
        fr_outputs()->store_best(fr_padded(rows), classes, z + i, count,
                                 p->labels ? best : (int64_t *)out);
        if (!p->labels) continue;
        switch (bytes) {
        case 1: copy_labels(1, p->labels, best, count, out); break;
        case 4: copy_labels(4, p->labels, best, count, out); break;
        case 8: copy_labels(8, p->labels, best, count, out); break;
        default: copy_labels((size_t)bytes, p->labels, best, count, out);
        }
    }
}

/* Writes the output for a block's outputs, which it overwrites. */
static void write_output(const fr_prediction *p, int64_t start, int64_t rows, double *z) {
    const fr_output_kernels *kernels = fr_outputs();
    const int64_t ld = fr_padded(rows), width = fr_decoded_width(p->decoding, p->outputs);
    if (p->decoding >= FR_VOTES) {
        (p->decoding == FR_VOTES ? kernels->votes : kernels->coupled)(ld, width, z,
                                                                      z + p->outputs * ld);
        z += p->outputs * ld;
    } else if (p->decoding == FR_ONE_VS_REST && width > 1) {
        kernels->log_logistic(width * ld, z);
    }
    const bool binary = p->output >= FR_PROBABILITIES && width == 1;
    const int64_t columns = width + binary;
    if (binary) z -= ld, fr_zero(z, ld);
    switch (p->output) {
    case FR_LINEAR_PREDICTORS: break;
    case FR_MEANS: fr_links()->invert(p->link, columns * ld, z); break;
    case FR_PROBABILITIES:
        binary ? kernels->two_classes(ld, z) : kernels->softmax(ld, columns, z);
        break;
    case FR_LOG_PROBABILITIES: kernels->log_softmax(ld, columns, z); break;
    case FR_CLASSES: store_classes(p, start, rows, columns, z); return;
    }
    kernels->store(ld, columns, z, rows, (double *)p->out + start * columns);
}

/* Adds the offset and any groups' intercepts, and writes the output. False if a linear predictor is
 * not finite. */
static bool conclude(const fr_prediction *p, int64_t start, int64_t rows, double *z) {
    const int64_t ld = fr_padded(rows);
    if (p->offset) fr_axpy(1, p->offset + start, z, rows);
    if (!isfinite(fr_linalg()->sum(z, p->outputs * ld))) {
        for (int64_t at = 0; at < p->outputs * ld; at++) {
            if (!isfinite(z[at])) return false;
        }
    }
    for (int64_t k = 0; p->groups && k < p->outputs; k++) {
        double *own = z + k * ld;
        for (int64_t i = 0; i < rows; i++)
            own[i] += p->intercept[p->groups[start + i] * p->outputs + k];
        if (!(fr_linalg()->sum(own, ld) < INFINITY)) return false;
    }
    write_output(p, start, rows, z);
    return true;
}

static void visit(void *context, fr_block *block, double *faults) {
    const fr_prediction *p = context;
    double *z = block->arrays + block->ld;
    block->x->ops->linear_predictor(block, p->coef, p->intercept, p->outputs, z);
    *faults += !conclude(p, block->start, block->rows, z);
}

/* Through the design's own products, which any format has. */
static fr_status predict_by_pass(fr_run *run, const fr_design *x, fr_prediction p) {
    const int64_t outputs = p.outputs, stride = fr_output_stride(outputs);
    fr_standardisation standardisation;
    double *by_column = fr_doubles(run, fr_padded(x->columns) * stride), faults;
    FR_TRY(fr_no_standardisation(run, x->columns, &standardisation));
    fr_linalg()->transpose(p.coef, x->columns, by_column, stride, outputs, x->columns);
    p.coef = by_column;
    fr_data data = fr_weighted_data(x, NULL);
    fr_pass pass = {.data = &data,
                    .standardisation = &standardisation,
                    .outputs = outputs,
                    .arrays = count_arrays(&p),
                    .row_work = fr_products_work(x, outputs) + output_work(&p),
                    .size = 1,
                    .context = &p,
                    .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, &faults));
    return faults ? run->status = FR_NOT_FINITE : FR_OK;
}

typedef struct {
    const fr_prediction *p;
    const fr_design *x;
    int64_t block_rows, task_rows, arrays_size, thread_size;
    double *memory;
    atomic_bool failed;
} sweep;

static void sweep_rows(void *context, int64_t task, int thread) {
    sweep *s = context;
    const fr_prediction *p = s->p;
    double *arrays = s->memory + thread * s->thread_size;
    fr_row_products job = {.x = s->x,
                           .coef = p->coef,
                           .groups = p->groups,
                           .outputs = p->outputs,
                           .scratch = arrays + s->arrays_size};
    const int64_t end = fr_min(s->x->rows, (task + 1) * s->task_rows);
    for (job.start = task * s->task_rows; job.start < end && !s->failed; job.start += job.rows) {
        job.rows = fr_min(s->block_rows, end - job.start);
        job.ld = fr_padded(job.rows), job.z = arrays + job.ld;
        for (int64_t k = 0; k < p->outputs; k++) {
            double *z = job.z + k * job.ld, intercept = p->groups ? 0 : p->intercept[k];
            for (int64_t i = 0; i < job.ld; i++) z[i] = intercept;
        }
        if (!s->x->starts)
            (p->groups ? fr_group_products : fr_in_place()->dense)(&job);
        else if (!fr_in_place()->compressed(&job))
            s->failed = true;
        if (!conclude(p, job.start, job.rows, job.z)) s->failed = true;
    }
}

/* With X and the coefficients as they lie. */
static fr_status predict_in_place(fr_run *run, const fr_design *x, const fr_prediction *p) {
    fr_plan plan = {.rows = fr_padded(fr_min(x->rows, 256))};
    if (!x->starts && !p->groups) plan = fr_in_place()->plan(x, p->outputs);
    double entry_work = (x->starts || p->groups ? 3 : 0.125) * (double)p->outputs + 0.5;
    double work = (double)x->rows * (x->row_entries * entry_work + output_work(p));
    /* Long tasks, so that threads seldom wait for the same page of the output. */
    int64_t blocks = fr_ceil_div(x->rows, plan.rows), wanted = (int64_t)fmax(32, work / 3e7);
    sweep s = {.p = p, .x = x, .block_rows = plan.rows, .arrays_size = count_arrays(p) * plan.rows};
    s.task_rows = fr_ceil_div(blocks, wanted) * plan.rows;
    s.thread_size = s.arrays_size + fr_padded(plan.scratch) + FR_PAD;
    int64_t tasks = fr_ceil_div(x->rows, s.task_rows);
    s.memory =
        fr_alloc_unset(run, fr_threads_for(run, tasks, work) * s.thread_size, sizeof(double));
    FR_TRY(fr_parallel_for(run, tasks, work, sweep_rows, &s));
    return s.failed ? run->status = FR_NOT_FINITE : FR_OK;
}

/* Adds `count` of COO's entries to one output. A run in one row is summed before it is stored. */
FR_INLINE bool scatter(bool wide, const fr_design *x, int64_t first, int64_t count,
                       const double *values, const double *coef, double *z) {
    int64_t row = 0;
    double sum = 0;
    for (int64_t at = 0; at < count; at++) {
        int64_t i = fr_index_at(x->starts, first + at, wide);
        int64_t j = fr_index_at(x->indices, first + at, wide);
        if ((uint64_t)i >= (uint64_t)x->rows || (uint64_t)j >= (uint64_t)x->columns) return false;
        if (i != row) z[row] += sum, sum = 0, row = i;
        sum += values[at] * coef[j];
    }
    z[row] += sum;
    return true;
}

/* Entries in any order: all the outputs are summed first. */
static fr_status predict_scattered(fr_run *run, const fr_design *x, fr_prediction p) {
    enum { PIECE = 1024 };
    double *z = fr_doubles(run, x->rows * p.outputs), values[PIECE];
    FR_TRY(run->status);
    for (int64_t k = 0; k < p.outputs; k++) {
        for (int64_t i = 0; i < x->rows; i++) z[k * x->rows + i] = p.intercept[k];
    }
    for (int64_t first = 0; first < x->room; first += PIECE) {
        const int64_t count = fr_min(PIECE, x->room - first);
        fr_items()->read(x, first, 1, count, 0, values);
        for (int64_t k = 0; k < p.outputs; k++) {
            const double *coef = p.coef + k * x->columns;
            if (!(x->long_indices ? scatter(true, x, first, count, values, coef, z + k * x->rows)
                                  : scatter(false, x, first, count, values, coef, z + k * x->rows)))
                return run->status = FR_NOT_FINITE;
        }
        FR_TRY(fr_poll(run));
    }
    fr_design table = fr_dense_design(z, false, x->rows, p.outputs, 1, x->rows);
    p.coef = NULL;
    return predict_in_place(run, &table, &p);
}

static fr_status predict_unchecked(fr_run *run, const fr_design *x, const fr_prediction *p) {
    if (x->coordinates) return predict_scattered(run, x, *p);
    /* Transposing the coefficients of several outputs repays itself once X has an entry a column.
     */
    const bool in_place = p->outputs == 1 || x->room < x->columns;
    fr_design checked = *x;
    if (x->integer && !(in_place && x->integer == FR_INT64)) {
        double *values = fr_alloc_unset(run, x->room, sizeof *values);
        FR_TRY(run->status);
        fr_items()->read(x, 0, 1, x->room, 0, values);
        checked.values = values, checked.integer = FR_NOT_INTEGER;
    }
    if (in_place) return predict_in_place(run, &checked, p);
    int64_t *marks = fr_alloc(run, x->columns, sizeof *marks), line;
    FR_TRY(run->status);
    fr_sparse_check check = fr_sparse_design(&checked, x->room, marks, &line);
    if (check != FR_SPARSE_VALID && check != FR_SPARSE_NOT_CANONICAL)
        return run->status = FR_NOT_FINITE;
    return predict_by_pass(run, &checked, *p);
}

/* Many outputs are bound by arithmetic, which the design's own products do best, once enough rows
 * repay transposing the coefficients. Contiguous columns must also repay a copy. */
static bool is_matrix_product(const fr_design *x, const fr_prediction *p) {
    enum { OUTPUTS = 8, ROWS = 96 };
    const int64_t least = x->row_stride == 1 ? FR_FEW_OUTPUTS + 1 : OUTPUTS;
    return x->ops && p->coef && p->outputs >= least && x->rows >= ROWS;
}

fr_status fr_predict(fr_run *run, const fr_design *x, const fr_prediction *p) {
    fr_allocation *mark = fr_mark(run);
    if (!x->rows) return FR_OK;
    if (p->groups)
        FR_TRY(predict_in_place(run, x, p));
    else if (x->starts && !x->ops)
        FR_TRY(predict_unchecked(run, x, p));
    else if (x->starts || x->fill || x->index || x->categories || x->remote ||
             is_matrix_product(x, p))
        FR_TRY(predict_by_pass(run, x, *p));
    else
        FR_TRY(predict_in_place(run, x, p));
    fr_release(run, mark);
    return FR_OK;
}
