/* Sharing queries among threads. Tasks depend on the problem alone, and so do the results' bits. */
#include "local/model.h"
#include "runtime/parallel.h"

/* In cycles: the longest task, which bounds the wait for Ctrl-C; a query in one column, from the
 * tree's moments; and a row of such a query, if it needs QR. */
static const double LONGEST_TASK = 3e8, ONE_COLUMN_WORK = 1500, QR_ROW_WORK = 15;
/* Queries in a task in one column: at most, and at least if there are few to share. */
enum { ONE_COLUMN_TASK = 256, SHORT_TASK = 16, LEAST_TASKS = 32 };
/* In cycles, for a neighbour in one column and for a coordinate of a point in several. */
static const double NEIGHBOUR_WORK = 10, COORDINATE_WORK = 0.1;

typedef struct {
    fr_local_worker *workers;
    int64_t task_size;
    const fr_local_neighbours *neighbours; /* if only the distances to them are wanted */
} job;

static void run_task(void *context, int64_t task, int thread) {
    const job *j = context;
    const fr_local_worker *worker = &j->workers[thread];
    int64_t first = task * j->task_size;
    int64_t count = fr_min(j->task_size, worker->queries->count - first);
    if (j->neighbours)
        fr_neighbours()->find_distances(worker, j->neighbours, first, count);
    else if (worker->model->data.columns == 1)
        fr_one_column()->fit_queries(worker, first, count);
    else
        fr_many_columns()->fit_queries(worker, first, count);
}

fr_status fr_allocate_worker(fr_run *run, fr_local_worker *worker) {
    const fr_local_model *model = worker->model;
    int64_t leaves = fr_nodes_at(model, 0);
    worker->location = fr_doubles(run, 2 * model->data.columns);
    worker->point_values = fr_alloc_unset(run, 2 * leaves * LEAF, sizeof(double));
    worker->leaves = fr_alloc_unset(run, leaves, sizeof(int64_t));
    worker->normal = fr_doubles(run, fr_normal_scratch(model));
    if (model->data.columns > 1) worker->group = fr_doubles(run, fr_many_columns()->scratch(model));
    worker->qr = fr_alloc_unset(run, (int64_t)fr_local_qr()->scratch(model), sizeof(double));
    worker->pivots = fr_alloc_unset(run, model->terms, sizeof(int64_t));
    return run->status;
}

static fr_status run_queries(fr_run *run, const fr_local_model *model,
                             const fr_local_queries *queries, job j, double query_work) {
    int64_t tasks = fr_ceil_div(queries->count, j.task_size);
    double work = (double)queries->count * query_work;
    int threads = fr_threads_for(run, tasks, work);
    fr_allocation *mark = fr_mark(run);
    j.workers = fr_alloc(run, threads, sizeof *j.workers);
    FR_TRY(run->status);
    for (int t = 0; t < threads; t++) {
        j.workers[t] = (fr_local_worker){.model = model, .queries = queries};
        FR_TRY(fr_allocate_worker(run, &j.workers[t]));
    }
    FR_TRY(fr_parallel_for(run, tasks, work, run_task, &j));
    fr_release(run, mark);
    return FR_OK;
}

/* Cycles for a query that visits every point, since how many it skips cannot be foreseen. */
static double many_columns_work(const fr_local_model *model) {
    double rows = (double)model->data.rows, terms = (double)model->terms;
    double per_row = model->sums ? (double)model->sums / 6 : terms * fr_lesser(terms, rows) / 2;
    return 1000 + rows * (3 + (double)model->data.columns / 6 + per_row);
}

fr_status fr_local_predict(fr_run *run, const fr_local_model *model,
                           const fr_local_queries *queries) {
    bool one_column = model->data.columns == 1;
    double query_work = one_column ? ONE_COLUMN_WORK : many_columns_work(model);
    double most_work = one_column ? QR_ROW_WORK * (double)model->data.rows : query_work;
    job j = {.task_size = one_column ? ONE_COLUMN_TASK : GROUP};
    while (one_column && j.task_size > SHORT_TASK && queries->count < LEAST_TASKS * j.task_size)
        j.task_size /= 2;
    while (j.task_size > (one_column ? FR_PAD : 1) &&
           (double)j.task_size * most_work > LONGEST_TASK)
        j.task_size /= 2;
    return run_queries(run, model, queries, j, query_work);
}

fr_status fr_local_distances(fr_run *run, const fr_local_model *model,
                             const fr_local_queries *queries, const fr_local_neighbours *wanted) {
    const fr_local_data *data = &model->data;
    bool one_column = data->columns == 1;
    double query_work = one_column ? NEIGHBOUR_WORK * wanted->k
                                   : COORDINATE_WORK * (double)(data->rows * data->columns);
    job j = {.task_size = one_column ? 4 * ONE_COLUMN_TASK : GROUP, .neighbours = wanted};
    return run_queries(run, model, queries, j, query_work);
}
