/* Quantile regression: the exact minimum of
 *
 *     weighted mean of pinball(y - intercept - x'coef) + sum_j l1[j] |coef[j]|.
 *
 * Where there are several, it is the one whose mean fitted value is least: the lower median of an
 * even number of values, for instance. An unpenalised column that depends on earlier ones gets a
 * coefficient of zero. */
#ifndef FR_QUANTILE_H
#define FR_QUANTILE_H

#include "design/pass.h"

typedef struct {
    const fr_data *data; /* one target of doubles, no offset, and rows in this process */
    double quantile;
    bool intercept;
    const double *l1; /* one for each column, or NULL */
    /* If positive, the search may stop short, at this share of its first duality gap. */
    double tolerance;
} fr_quantile;

typedef struct {
    double *coef; /* the caller's: the intercept, and then one for each column */
    double *dual; /* the caller's, or NULL; see fr_quantile_solution */
    int64_t iterations;
    bool optimal, dependent_columns;
} fr_quantile_result;

fr_status fr_quantile_fit(fr_run *run, const fr_quantile *problem, fr_quantile_result *result);

#endif
