/* Items that are prepared on any thread, and then used in order on one. */
#ifndef FR_PIPELINE_H
#define FR_PIPELINE_H

#include "runtime/run.h"

/* Item i is prepared only once item i - FR_PIPELINE_SLOTS has been used. */
enum { FR_PIPELINE_SLOTS = 4 };

/* Runs both stages for each item in [0, count). `work` is as for fr_parallel_for. */
typedef void fr_stage(void *context, int64_t index);
fr_status fr_pipeline(fr_run *run, int64_t count, double work, fr_stage *prepare, fr_stage *use,
                      void *context);

#endif
