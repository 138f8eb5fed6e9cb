/* The order of a k-d tree whose nodes are aligned runs of 2^k points. */
#include "linalg/select.h"
#include "local/model.h"
#include "runtime/parallel.h"

enum {
    SMALLEST_NODE = 16,       /* half a group of queries, so that a group is compact too */
    WIDTH_SAMPLE = 64,        /* points that are enough to find a wide column */
    TASK_ROWS = 2048,         /* enough to be worth a thread's while */
    INDICATOR_PRIORITY = 100, /* indicators are split first, as no group can straddle one */
};

typedef struct {
    const double *x, *metric;
    int64_t rows, columns, node_size, task_size;
    fr_keyed *items;
} ordering;

static int64_t widest_column(const ordering *o, const fr_keyed *items, int64_t count) {
    int64_t widest = 0, step = fr_ceil_div(count, WIDTH_SAMPLE);
    double most = 0;
    for (int64_t j = 0; j < o->columns; j++) {
        const double *x = o->x + j * o->rows;
        double low = x[items[0].row], high = low;
        for (int64_t i = step; i < count; i += step) {
            low = fr_lesser(low, x[items[i].row]);
            high = fr_greater(high, x[items[i].row]);
        }
        bool two_valued = true;
        for (int64_t i = 0; two_valued && i < count; i += step)
            two_valued = x[items[i].row] == low || x[items[i].row] == high;
        double width = (high - low) * o->metric[j] * (two_valued ? INDICATOR_PRIORITY : 1);
        if (width > NEAR_TIE * most) most = width, widest = j;
    }
    return widest;
}

static void split_nodes(void *context, int64_t task, int thread) {
    (void)thread;
    const ordering *o = context;
    int64_t end = fr_min(o->rows, (task + 1) * o->task_size), half = o->node_size / 2;
    for (int64_t first = task * o->task_size; first + half < end; first += o->node_size) {
        fr_keyed *items = o->items + first;
        int64_t count = fr_min(o->node_size, end - first);
        const double *x = o->x + widest_column(o, items, count) * o->rows;
        for (int64_t i = 0; i < count; i++) items[i].key = x[items[i].row];
        fr_select_smallest(items, count, half);
    }
}

fr_status fr_local_order(fr_run *run, const double *x, int64_t rows, int64_t columns,
                         const double *metric, int64_t *order) {
    ordering o = {.x = x, .metric = metric, .rows = rows, .columns = columns, .node_size = 1};
    o.items = fr_alloc_unset(run, rows, sizeof(fr_keyed));
    FR_TRY(run->status);
    for (int64_t i = 0; i < rows; i++) o.items[i].row = i;
    while (o.node_size < rows) o.node_size *= 2;
    for (; o.node_size > SMALLEST_NODE; o.node_size /= 2) {
        o.task_size = fr_max(o.node_size, TASK_ROWS);
        double work = (double)rows * (30 + (double)columns);
        FR_TRY(fr_parallel_for(run, fr_ceil_div(rows, o.task_size), work, split_nodes, &o));
    }
    for (int64_t i = 0; i < rows; i++) order[i] = o.items[i].row;
    return FR_OK;
}
