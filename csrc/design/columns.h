/* Column statistics, and the standardisation in which solvers read X. */
#ifndef FR_DESIGN_COLUMNS_H
#define FR_DESIGN_COLUMNS_H

#include "design/pass.h"

/* Weighted, and over the rows of positive weight. The run owns the arrays. */
typedef struct fr_columns {
    const fr_design *x;
    bool centred;
    fr_standardisation standardisation;
    double *mean, *deviation;      /* the deviation is zero for a constant column */
    double *radius;                /* at least the largest |x - mean|, and not much more */
    double weight, weight_squares; /* summed over the rows */
    /* From fr_describe_columns only. */
    double *low, *high; /* the extremes, to rounding; with 0 where the column is not shifted */
    double *present;    /* the weight of the entries that are not NaN */
    double *stored;     /* the count of stored entries; sparse only */
} fr_columns;

/* Zero shifts and unit scales. */
fr_status fr_no_standardisation(fr_run *run, int64_t columns, fr_standardisation *standardisation);

/* A standardisation from a few rows of a dense design: about centred, with scales that are powers
 * of two and bring those rows near 1. A column that is constant in them is shifted to exactly zero.
 */
fr_status fr_guess_standardisation(fr_run *run, const fr_data *data, bool centre,
                                   fr_standardisation *standardisation);

/* Measures all rows: one pass, unless the guess was far off. The standardisation is as
 * fr_guess_standardisation's, but sound for every row, and for sparse designs too. */
fr_status fr_measure_columns(fr_run *run, const fr_data *data, bool centre, fr_columns *columns);

/* The same for the targets, which must be doubles. */
fr_status fr_measure_targets(fr_run *run, const fr_data *data, bool centre, fr_columns *columns);

/* fr_measure_columns with the further statistics. With `skip_nan` a NaN is left out, and is no
 * failure. */
fr_status fr_describe_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              fr_columns *columns);

/* A copy of the statistics of the `listed` columns, or of all if that is NULL. x has just those. */
fr_status fr_take_columns(fr_run *run, const fr_columns *from, const int64_t *listed,
                          const fr_design *x, fr_columns *to);

/* Rows spread over the data that have positive weight; returns how many, at least 1. */
int64_t fr_spread_rows(const fr_data *data, int64_t *rows, int64_t wanted);

/* The relative rounding error that values of the design's type may carry. */
double fr_input_rounding(const fr_design *x);

#endif
