/* Reading a stored dense design of any item type, integers included. */
#ifndef FR_DESIGN_ITEMS_H
#define FR_DESIGN_ITEMS_H

#include "design/design.h"

static inline int64_t fr_item_bytes(const fr_design *x) {
    return x->integer ? 1 << (x->integer - 1) % 4 : x->float32 ? 4 : 8;
}

typedef struct {
    /* `count` of x's values from `first` on, `step` apart. Meanwhile fetches those that lie `ahead`
     * items later, unless that is zero. */
    void (*read)(const fr_design *x, int64_t first, int64_t step, int64_t count, int64_t ahead,
                 double *to);
} fr_item_kernels;

FR_DECLARE_KERNELS(fr_item_kernels, fr_items)

#endif
