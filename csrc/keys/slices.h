/* Light work on each row. The rows are cut into a part for each thread, and the parts into slices
 * so that interrupts are answered. A part's slices are visited in order. */
#ifndef FR_KEYS_SLICES_H
#define FR_KEYS_SLICES_H

#include "runtime/run.h"

enum { FR_SLICE = 1 << 19 }; /* rows: a few milliseconds */

/* The most parts that are worth having. */
int64_t fr_count_parts(const fr_run *run, int64_t rows);

typedef void fr_slice_task(void *context, int64_t part, int64_t begin, int64_t end);
fr_status fr_each_slice(fr_run *run, int64_t rows, int64_t parts, fr_slice_task *task,
                        void *context);

#endif
