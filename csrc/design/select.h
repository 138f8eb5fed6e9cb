/* A copy of some columns of a design. */
#ifndef FR_DESIGN_SELECT_H
#define FR_DESIGN_SELECT_H

#include "design/design.h"
#include "runtime/run.h"

/* Whether the design is stored in a format that fr_select_columns reads. */
bool fr_can_select(const fr_design *x);

/* `columns` are in rising order. The copy has the same rows and type, and the run owns it.
 * Long, contiguous columns are not copied, but pointed to. */
fr_status fr_select_columns(fr_run *run, const fr_design *x, const int64_t *columns, int64_t count,
                            fr_design *copy);

/* The same for the columns in which a CSR design stores anything, and column 0. `columns` is set to
 * their list, which the run owns. */
fr_status fr_select_stored_columns(fr_run *run, const fr_design *x, const int64_t **columns,
                                   fr_design *copy);

#endif
