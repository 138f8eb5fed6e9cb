/* Finding the few rows that would otherwise decide a column's scale.
 *
 * A column's "usual distance" is the median distance from its median, over the values that differ
 * from that. Both medians are taken from a sample of the rows of positive weight. */
#ifndef FR_SGD_OUTLIERS_H
#define FR_SGD_OUTLIERS_H

#include "sgd/feed.h"

/* The rows that are 100 usual distances out, in columns whose deviation they have raised to 10 of
 * them. There are none if such rows are over a twentieth of all. A `thorough` search takes longer,
 * and finds up to half, among as few as three.
 *
 * X is finite, and dense or CSR. `table` has its statistics. The run owns the list. */
fr_status fr_find_outliers(fr_run *run, const fr_data *data, const double *table, bool thorough,
                           fr_row_set *outlying);

/* Sets `ends` to 10 usual distances on either side of the median of a dense design's one column.
 * They are infinite if it has too few values to tell. */
fr_status fr_usual_range(fr_run *run, const fr_data *data, double ends[2]);

#endif
