#include "keys/slices.h"
#include "runtime/parallel.h"

enum { ROW_WORK = 6 }; /* cycles */

typedef struct {
    int64_t rows, parts, done;
    fr_slice_task *task;
    void *context;
} slices;

static void run_slice(void *context, int64_t part, int thread) {
    (void)thread;
    const slices *s = context;
    const int64_t begin = part * s->rows / s->parts + s->done;
    s->task(s->context, part, begin, fr_min(begin + FR_SLICE, (part + 1) * s->rows / s->parts));
}

int64_t fr_count_parts(const fr_run *run, int64_t rows) {
    return fr_threads_for(run, rows, ROW_WORK * (double)rows);
}

fr_status fr_each_slice(fr_run *run, int64_t rows, int64_t parts, fr_slice_task *task,
                        void *context) {
    slices s = {rows, parts, 0, task, context};
    for (; s.done * parts < rows; s.done += FR_SLICE)
        FR_TRY(fr_parallel_for(run, parts, ROW_WORK * (double)rows, run_slice, &s));
    return run->status;
}
