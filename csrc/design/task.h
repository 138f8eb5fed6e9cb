/* A kind of pass that can be sent to rows in another process.
 *
 * Its `carry` lists what the visitor reads of its context. The one list serves both ends: it packs
 * the request where the solver runs, and rebuilds the context where the rows are. */
#ifndef FR_TASK_H
#define FR_TASK_H

#include "design/pass.h"

typedef struct {
    char *bytes; /* NULL while the request is only being measured */
    int64_t used;
    bool arriving;
    const fr_data *data; /* that the pass runs on */
} fr_message;

/* A value that holds no pointer. */
void fr_carry(fr_message *message, void *value, size_t size);
#define FR_CARRY(message, value) fr_carry(message, &(value), sizeof(value))

/* These two take the address of a pointer, which on arrival points into the request. */

/* An array and its padding, or NULL. */
void fr_carry_doubles(fr_message *message, void *pointer, int64_t count);
/* A struct that arrives as zeros. Returns it, for its fields to be carried in turn. */
void *fr_carry_room(fr_message *message, void *pointer, size_t size);

void fr_carry_standardisation(fr_message *message, fr_standardisation *standardisation,
                              int64_t columns);

typedef struct {
    void (*visit)(void *context, fr_block *block, double *sum);
    void (*merge)(void *context, double *total, double *part);
    /* Takes the address of the pointer to the context. */
    void (*carry)(fr_message *message, void *context);
} fr_remote_task;

/* Each is defined beside its visitors, and ends with zeros. */
extern const fr_remote_task fr_column_tasks[], fr_glm_tasks[], fr_glm_hessian_tasks[],
    fr_glm_null_tasks[], fr_glm_cost_tasks[], fr_firth_tasks[], ls_factor_tasks[],
    ls_refine_tasks[];

#endif
