/* A CSR design without the columns in which it stores nothing. */
#ifndef FR_DESIGN_STORED_H
#define FR_DESIGN_STORED_H

#include "design/design.h"
#include "runtime/run.h"

typedef struct {
    /* Sets `columns` to the list of those that x stores, with column 0, and `part` to x on them.
     * The run owns the list and the part's indices. The part may point to x's other arrays. */
    fr_status (*narrow)(fr_run *run, const fr_design *x, const int64_t **columns, fr_design *part);
} fr_stored_kernels;

FR_DECLARE_KERNELS(fr_stored_kernels, fr_stored)

#endif
