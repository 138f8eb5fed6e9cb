/* Copies of a small group's rows, which cost less to read again than the rows where they lie. */
#ifndef FR_GROUPS_COMPACT_H
#define FR_GROUPS_COMPACT_H

#include "design/design.h"
#include "runtime/run.h"

/* Replaces a stored dense design that has an index with a copy in Fortran order, which the run
 * owns. */
fr_status fr_gather_rows(fr_run *run, fr_design *x);

/* fr_select_stored_columns for the rows of a CSR design or of a table. */
fr_status fr_compact_rows(fr_run *run, const fr_design *x, fr_design *out, const int64_t **kept);

/* Replaces such a copy with a dense one, which the run owns. */
fr_status fr_expand_rows(fr_run *run, fr_design *x);

#endif
