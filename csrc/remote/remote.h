/* Rows that lie in other processes. The solver runs here, unchanged; each of its passes travels as
 * a request, and one sum comes back. Both ends must run the same release. */
#ifndef FR_REMOTE_REMOTE_H
#define FR_REMOTE_REMOTE_H

#include "design/pass.h"

/* Has `request` served on every block of rows, and writes the merged sum to `total`. Returns true
 * to stop the run as interrupted. A NULL request is a pass that cannot travel. */
typedef bool fr_ask(void *host, fr_run *run, const char *request, int64_t bytes, double *total,
                    int64_t size);

typedef struct {
    fr_remote base;
    fr_ask *ask;
    void *host;
} fr_transport;

/* A design of `rows` rows in `blocks` blocks. `stand_in` holds a few rows of typical values, from
 * which solvers guess their standardisations; y and the offset of its data must match those few. */
fr_design fr_remote_design(const fr_design *stand_in, int64_t rows, int64_t blocks,
                           fr_transport *transport);

/* Runs a request's pass on one block. The run owns the sum, which has `size` doubles. */
fr_status fr_serve(fr_run *run, const char *request, int64_t bytes, const fr_data *block,
                   double **sum, int64_t *size);

/* Merges `count` such sums, in order. */
fr_status fr_merge_sums(fr_run *run, const char *request, int64_t bytes, const double *const *parts,
                        int64_t count, double **sum, int64_t *size);

#endif
