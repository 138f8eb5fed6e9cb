/* A counting sort: from a code for each row to each group's rows. The caller owns every array. */
#ifndef FR_KEYS_SORT_H
#define FR_KEYS_SORT_H

#include "runtime/run.h"

/* sizes[g] = the number of rows in group g */
fr_status fr_count_rows(fr_run *run, const int32_t *codes, int64_t rows, int64_t groups,
                        int64_t *sizes);

/* Lists the rows of group g, rising, in order[starts[g]] to order[starts[g + 1] - 1]. Unless
 * `wanted` is NULL, a group that it does not mark gets no rows. */
fr_status fr_sort_rows(fr_run *run, const int32_t *codes, int64_t rows, int64_t groups,
                       const bool *wanted, int64_t *order, int64_t *starts);

#endif
