/* Sharing queries among threads. Tasks depend on the problem alone, and so do the results' bits. */
#include "local/model.h"
#include "runtime/parallel.h"

static const double LONGEST_TASK = 3e8, LINE_QUERY_WORK = 1500, QR_ROW_WORK = 15;
enum { LINE_TASK = 64 };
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
        fr_line()->fit_line(worker, first, count);
    else
        fr_cloud()->fit_cloud(worker, first, count);
}

fr_status fr_equip_worker(fr_run *run, fr_local_worker *worker) {
    const fr_local_model *model = worker->model;
    int64_t leaves = fr_nodes_at(model, 0);
    worker->probe = fr_doubles(run, 2 * model->data.columns);
    worker->point_values = fr_alloc_unset(run, 2 * leaves * LEAF, sizeof(double));
    worker->leaves = fr_alloc_unset(run, leaves, sizeof(int64_t));
    worker->normal = fr_doubles(run, fr_normal_scratch(model));
    if (model->data.columns > 1) worker->cloud = fr_doubles(run, fr_cloud()->scratch(model));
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
        FR_TRY(fr_equip_worker(run, &j.workers[t]));
    }
    FR_TRY(fr_parallel_for(run, tasks, work, run_task, &j));
    fr_release(run, mark);
    return FR_OK;
}

/* Without pruning, which cannot be foreseen. */
static double cloud_query_work(const fr_local_model *model) {
    double rows = (double)model->data.rows, terms = (double)model->terms;
    double per_row = model->sums ? (double)model->sums / 6 : terms * fr_lesser(terms, rows) / 2;
    return 1000 + rows * (3 + (double)model->data.columns / 6 + per_row);
}

fr_status fr_local_predict(fr_run *run, const fr_local_model *model,
                           const fr_local_queries *queries) {
    bool line = model->data.columns == 1;
    double query_work = line ? LINE_QUERY_WORK : cloud_query_work(model);
    double most_work = line ? QR_ROW_WORK * (double)model->data.rows : query_work;
    job j = {.task_size = line ? LINE_TASK : GROUP};
    if (line && queries->count < 16 * LINE_TASK) j.task_size /= 4; /* to share them evenly */
    while (j.task_size > (line ? FR_PAD : 1) && (double)j.task_size * most_work > LONGEST_TASK)
        j.task_size /= 2;
    return run_queries(run, model, queries, j, query_work);
}

fr_status fr_local_distances(fr_run *run, const fr_local_model *model,
                             const fr_local_queries *queries, const fr_local_neighbours *wanted) {
    const fr_local_data *data = &model->data;
    bool line = data->columns == 1;
    double query_work =
        line ? NEIGHBOUR_WORK * wanted->k : COORDINATE_WORK * (double)(data->rows * data->columns);
    job j = {.task_size = line ? 16 * LINE_TASK : GROUP, .neighbours = wanted};
    return run_queries(run, model, queries, j, query_work);
}
