/* Quickselect. */
#ifndef FR_LINALG_SELECT_H
#define FR_LINALG_SELECT_H

#include <stdint.h>

typedef struct {
    double key; /* never NaN */
    int64_t row;
} fr_keyed;

/* Moves the `wanted` smallest keys to the front, in no order. */
void fr_select_smallest(fr_keyed *items, int64_t count, int64_t wanted);

/* The largest of those keys, or minus infinity if none is wanted. */
double fr_kth_smallest(fr_keyed *items, int64_t count, int64_t wanted);

#endif
