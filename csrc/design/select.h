/* A copy of some columns of a design. */
#ifndef FR_DESIGN_SELECT_H
#define FR_DESIGN_SELECT_H

#include "design/design.h"
#include "runtime/run.h"

/* Whether the design is stored in a format that fr_select_columns reads. */
bool fr_can_select(const fr_design *x);

/* Whether fr_select_columns only points to the columns, as it does if they are long and contiguous.
 */
bool fr_selects_in_place(const fr_design *x);

/* `columns` are in rising order. The copy has the same rows and type, and the run owns it. */
fr_status fr_select_columns(fr_run *run, const fr_design *x, const int64_t *columns, int64_t count,
                            fr_design *copy);

/* The same, more quickly, for a CSR design that stores nothing in the other columns. */
fr_status fr_select_stored_columns(fr_run *run, const fr_design *x, const int64_t *columns,
                                   int64_t count, fr_design *copy);

/* Room for some columns of a dense design, which come and go one by one. They are copied unless X
 * has them contiguous. The run owns the memory. */
typedef struct {
    const fr_design *x;
    int64_t room;
    const void **columns; /* where each slot's lies */
    char *copies;
} fr_column_slots;

/* Whether the design's columns can be put in slots. */
bool fr_suits_slots(const fr_design *x);

fr_status fr_column_slots_init(fr_run *run, const fr_design *x, int64_t room, fr_column_slots *s);

/* Puts column columns[slot] in each of the `count` slots that `listed` names. */
fr_status fr_fill_slots(fr_run *run, const fr_column_slots *s, const int64_t *columns,
                        const int64_t *listed, int64_t count);

/* The design of the `count` slots that `listed` names, or of the first so many if it is NULL. */
fr_status fr_slots_design(fr_run *run, const fr_column_slots *s, const int64_t *listed,
                          int64_t count, fr_design *design);

#endif
