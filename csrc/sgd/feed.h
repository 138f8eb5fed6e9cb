/* Visits to the rows: shuffling them, and handing them in batches to each of several learners. */
#ifndef FR_SGD_FEED_H
#define FR_SGD_FEED_H

#include "sgd/batch.h"

typedef struct {
    int64_t *rows, count;
    const double *weights; /* of all rows, or NULL */
} fr_row_set;

/* The rows of positive weight among 0 to `rows` - 1. The run owns the list. */
fr_row_set fr_rows_with(fr_run *run, int64_t rows, const double *weights);

/* Fisher and Yates's shuffle, with the random numbers from index `first` on. */
fr_status fr_shuffle_rows(fr_run *run, int64_t *rows, int64_t count, uint64_t first);

/* A learner gets the batches in order and one at a time, but on any thread. */
typedef void fr_sgd_learn(void *context, int64_t learner, const fr_sgd_batch *batch);

typedef struct fr_turn fr_turn;

/* The run owns the arrays. */
typedef struct {
    fr_run *run;
    fr_sgd_standardisation standardisation;
    int64_t learners, batch_rows;
    double row_work;
    fr_sgd_batch *batches; /* one per thread */
    fr_turn *turns;
} fr_feed;

/* May lower the run's count of threads. */
fr_status fr_open_feed(fr_run *run, const fr_sgd_problem *problem, int64_t learners, fr_feed *feed);

/* Gives every row of the set to every learner. `rates` may be NULL. */
fr_status fr_feed_rows(const fr_feed *feed, const fr_row_set *set, const fr_sgd_rates *rates,
                       fr_sgd_learn *learn, void *context);

/* Adds an epoch to the curve, and tells the observer. */
fr_status fr_report_epoch(fr_run *run, fr_sgd_report *report, double objective);

#endif
