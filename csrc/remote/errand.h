/* A kind of pass that can be sent to rows in another process.
 *
 * Its `carry` lists what the visitor reads of its context. The one list serves both ends: it packs
 * the request where the solver runs, and rebuilds the context where the rows are. */
#ifndef FR_ERRAND_H
#define FR_ERRAND_H

#include "design/pass.h"
#include "loss/loss.h"

typedef struct {
    char *bytes; /* NULL while the request is only being measured */
    int64_t used;
    bool arriving;
    const fr_data *data; /* that the pass runs on */
} fr_parcel;

/* A value that holds no pointer. */
void fr_carry(fr_parcel *parcel, void *value, size_t size);
#define FR_CARRY(parcel, value) fr_carry(parcel, &(value), sizeof(value))

/* These three take the address of a pointer, which on arrival points into the request. */

/* An array and its padding, or NULL. */
void fr_carry_doubles(fr_parcel *parcel, void *pointer, int64_t count);
/* A struct that arrives as zeros. Returns it, for its fields to be carried in turn. */
void *fr_carry_room(fr_parcel *parcel, void *pointer, size_t size);
/* Arrives as the same loss for the instruction set there. */
void fr_carry_loss(fr_parcel *parcel, const fr_loss **loss);

void fr_carry_frame(fr_parcel *parcel, fr_frame *frame, int64_t columns);

typedef struct {
    void (*visit)(void *context, fr_block *block, double *sum);
    void (*merge)(void *context, double *total, double *part);
    void (*carry)(fr_parcel *parcel, void **context);
} fr_errand;

/* Each is defined beside its visitors, and ends with zeros. */
extern const fr_errand fr_column_errands[], fr_glm_errands[], fr_glm_hessian_errands[],
    fr_glm_null_errands[], fr_glm_cost_errands[], ls_factor_errands[], ls_refine_errands[];

#endif
