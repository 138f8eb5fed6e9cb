/* Tables of column statistics that can be merged from batch to batch.
 *
 * A table has FR_STATISTICS rows in C order and an entry per column, without padding. Its rows are
 * those of fr_describe_columns. The caller owns every array. */
#ifndef FR_DESIGN_STATISTICS_H
#define FR_DESIGN_STATISTICS_H

#include "design/pass.h"

enum { FR_WEIGHT, FR_MEAN, FR_DEVIATION, FR_LOW, FR_HIGH, FR_STORED, FR_STATISTICS };

typedef enum { FR_BY_DEVIATION, FR_BY_RANGE, FR_BY_MAGNITUDE } fr_scaling;

/* Fills a table. */
fr_status fr_tabulate_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              double *table);

typedef struct {
    /* The table of both batches. Each earlier column first gets as many zeros as bring it up to
     * `least_weight`. */
    void (*merge)(const double *earlier, double least_weight, const double *later, int64_t columns,
                  double *both);
    /* What to divide each column by, which is 1 if it is constant, and its mean, which is NaN if
     * it is empty. Returns whether the divisors are finite. */
    bool (*divisors)(const double *table, int64_t columns, fr_scaling method, double *divisors,
                     double *means);
} fr_statistics_kernels;

FR_DECLARE_KERNELS(fr_statistics_kernels, fr_statistics)

#endif
