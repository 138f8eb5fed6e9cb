#include "groups/fit.h"
#include "groups/group.h"
#include "groups/sums.h"
#include "keys/sort.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

#include <stdatomic.h>

enum { MOST_SUMS = 1 << 20 }; /* doubles in the normal equations of all groups, to stay in cache */
enum { USUAL_ITERATIONS = 8 };
/* In cycles for one pass: what every group costs, a batch of small groups, and a large group. */
static const double GROUP_WORK = 1000, BATCH_WORK = 1e5, LARGE_WORK = 8e6;

typedef struct job job;

typedef struct {
    _Alignas(64) fr_run own; /* lets the engine allocate on a worker thread */
    job *job;
    int thread;
    fr_group_space space;
} worker;

struct job {
    const fr_groups *groups;
    fr_run *run;
    int64_t *order, *starts; /* see fr_sort_rows; a group that is solved already has no rows */
    double row_work;
    int64_t *batches; /* the first group of each */
    worker *workers;
    _Atomic bool stop;
};

static int64_t size_of(const job *j, int64_t g) { return j->starts[g + 1] - j->starts[g]; }

static bool is_large(const job *j, int64_t rows) {
    return (double)rows * j->row_work > LARGE_WORK &&
           !fr_fits_panel(j->groups, rows, j->groups->model->data->x->columns);
}

/* Values that are not finite fail the group, and any other failure stops the whole job. */
static void fit_group(worker *w, int64_t g) {
    const job *j = w->job;
    const fr_groups *groups = j->groups;
    const fr_problem *model = groups->model;
    const fr_group group = {
        .x = fr_take_rows(model->data->x, j->order + j->starts[g], size_of(j, g)),
        .more = j->starts[groups->count] - j->starts[g + 1],
        .large = is_large(j, size_of(j, g)),
        .coef = groups->coef + g * model->family.outputs * (1 + model->data->x->columns),
        .iterations = groups->iterations + g};
    groups->outcomes[g] = (uint8_t)fr_fit_group(&w->own, &w->space, group);
    fr_release(&w->own, NULL);
    if (w->own.status == FR_NOT_FINITE) w->own.status = FR_OK;
    if (w->own.status) w->job->stop = true;
}

static void fit_batch(void *context, int64_t batch, int thread) {
    job *j = context;
    for (int64_t g = j->batches[batch]; g < j->batches[batch + 1] && !j->stop; g++) {
        if (size_of(j, g) && !is_large(j, size_of(j, g))) fit_group(j->workers + thread, g);
    }
}

/* Only the calling thread may ask the host. */
static bool told_to_stop(void *host) {
    worker *w = host;
    if (w->thread == 0 && fr_poll(w->job->run)) w->job->stop = true;
    return w->job->stop;
}

static fr_status start_workers(job *j, int count, int64_t rows) {
    fr_run *run = j->run;
    j->workers = fr_alloc(run, count, sizeof *j->workers);
    FR_TRY(run->status);
    for (int t = 0; t < count; t++) {
        worker *w = j->workers + t;
        w->job = j, w->thread = t;
        w->own = (fr_run){.threads = 1,
                          .memory_limit = (run->memory_limit - run->memory_used) / count,
                          .interrupted = told_to_stop,
                          .host = w};
        FR_TRY(fr_open_group_space(run, j->groups, rows, &w->space));
    }
    return FR_OK;
}

static fr_status collect_failures(job *j, int threads) {
    for (worker *w = j->workers; !j->run->status && w < j->workers + threads; w++) {
        if (w->own.status != FR_NO_MEMORY) continue;
        j->run->status = FR_NO_MEMORY;
        j->run->memory_wanted = j->run->memory_used + threads * w->own.memory_wanted;
    }
    return j->run->status;
}

/* Whether most rows follow one of their own group, judged from a sample. */
static bool rows_lie_together(const fr_groups *groups) {
    enum { SAMPLE = 64 };
    const int64_t rows = groups->model->data->x->rows;
    int64_t together = 0;
    for (uint64_t k = 0; k < SAMPLE && rows > 1; k++) {
        const uint64_t i = fr_hash(k) % (uint64_t)(rows - 1);
        together += groups->codes[i] == groups->codes[i + 1];
    }
    return 4 * together > 3 * SAMPLE;
}

/* The sums must not far outnumber the rows, and stay in cache. Without an intercept they lack the
 * total weight. */
static bool suits_sums(const fr_groups *groups) {
    const fr_problem *model = groups->model;
    const fr_design *x = model->data->x;
    return fr_is_least_squares(groups) && model->family.outputs == 1 && !x->ops->sparse &&
           x->columns <= FR_SUMS_COLUMNS &&
           (model->intercept || model->penalty.for_sum || model->penalty.l2 == 0) &&
           groups->count * fr_group_sums()->size(x->columns) <= fr_min(4 * x->rows, MOST_SUMS) &&
           !rows_lie_together(groups);
}

/* Solves what groups it can from sums, and sorts the rows of the others. */
static fr_status find_rows(job *j) {
    const fr_groups *groups = j->groups;
    const int64_t rows = groups->model->data->x->rows, count = groups->count;
    int64_t left = rows;
    bool *pending = NULL;
    if (suits_sums(groups)) {
        pending = fr_alloc_unset(j->run, count, sizeof *pending);
        FR_TRY(fr_count_rows(j->run, groups->codes, rows, count, groups->sizes));
        for (int64_t g = 0; g < count; g++) pending[g] = true;
        FR_TRY(fr_group_sums()->fit(j->run, groups, pending));
        for (int64_t g = 0; g < count; g++) left -= pending[g] ? 0 : groups->sizes[g];
    }
    j->order = fr_alloc_unset(j->run, left, sizeof *j->order);
    j->starts = fr_alloc(j->run, count + 1, sizeof *j->starts);
    FR_TRY(j->run->status);
    if (left)
        FR_TRY(fr_sort_rows(j->run, groups->codes, rows, count, pending, j->order, j->starts));
    for (int64_t g = 0; !pending && g < count; g++) groups->sizes[g] = size_of(j, g);
    return FR_OK;
}

/* Shares batches of the small groups among the threads. */
static fr_status fit_small_groups(job *j) {
    const fr_groups *groups = j->groups;
    const fr_problem *model = groups->model;
    const double fixed =
        GROUP_WORK + 100 * (double)(model->family.outputs * model->data->x->columns);
    fr_allocation *mark = fr_mark(j->run);
    j->batches = fr_alloc(j->run, groups->count + 1, sizeof *j->batches);
    FR_TRY(j->run->status);
    int64_t batches = 0, largest = 0;
    double work = 0, open = 0;
    for (int64_t g = 0; g < groups->count; g++) {
        const int64_t rows = size_of(j, g);
        if (!rows || is_large(j, rows)) continue;
        largest = fr_max(largest, rows);
        open += fixed + (double)rows * j->row_work;
        if (open >= BATCH_WORK) j->batches[++batches] = g + 1, work += open, open = 0;
    }
    if (open > 0) j->batches[++batches] = groups->count, work += open;
    if (!fr_is_least_squares(groups)) work *= USUAL_ITERATIONS;

    const int threads = fr_threads_for(j->run, batches, work);
    FR_TRY(start_workers(j, threads, largest));
    FR_TRY(fr_parallel_for(j->run, batches, work, fit_batch, j));
    FR_TRY(collect_failures(j, threads));
    fr_release(j->run, mark);
    return FR_OK;
}

/* Gives each large group in turn all the threads. */
static fr_status fit_large_groups(job *j) {
    int64_t largest = 0;
    for (int64_t g = 0; g < j->groups->count; g++) {
        if (is_large(j, size_of(j, g))) largest = fr_max(largest, size_of(j, g));
    }
    if (!largest) return FR_OK;
    FR_TRY(start_workers(j, 1, largest));
    j->workers->own.threads = j->run->threads;
    for (int64_t g = 0; g < j->groups->count && !j->stop; g++) {
        if (is_large(j, size_of(j, g))) fit_group(j->workers, g);
    }
    return collect_failures(j, 1);
}

fr_status fr_fit_groups(fr_run *run, const fr_groups *groups) {
    const fr_problem *model = groups->model;
    const fr_design *x = model->data->x;
    const double grams = groups->labels ? (double)model->family.outputs : 1;
    job j = {.groups = groups,
             .run = run,
             .row_work =
                 10 + fr_products_work(x, model->family.outputs) + grams * fr_gram_work(x, false)};
    FR_TRY(find_rows(&j));
    FR_TRY(fit_small_groups(&j));
    return fit_large_groups(&j);
}
