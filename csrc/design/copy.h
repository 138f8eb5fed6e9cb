/* Copies of a design's rows. A few that are read often cost less from a copy than where they lie.
 */
#ifndef FR_DESIGN_COPY_H
#define FR_DESIGN_COPY_H

#include "design/design.h"
#include "runtime/run.h"

/* Replaces a stored dense design that has an index with a copy in Fortran order, which the run
 * owns. */
fr_status fr_gather_rows(fr_run *run, fr_design *x);

/* `narrow` of design/stored.h, for the rows of a CSR design or of a table. */
fr_status fr_compact_rows(fr_run *run, const fr_design *x, fr_design *out, const int64_t **kept);

/* Replaces such a copy with a dense one, which the run owns. */
fr_status fr_expand_rows(fr_run *run, fr_design *x);

/* Writes any design out in C order: as float if it is `float32`, and otherwise as double. */
fr_status fr_write_rows(fr_run *run, const fr_design *x, void *out);

#endif
