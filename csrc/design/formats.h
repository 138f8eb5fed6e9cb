/* The kernel tables of the storage formats. */
#ifndef FR_DESIGN_FORMATS_H
#define FR_DESIGN_FORMATS_H

#include "design/design.h"

FR_DECLARE_KERNELS(fr_design_ops, fr_dense)
FR_DECLARE_KERNELS(fr_design_ops, fr_sparse)

/* Completes a valid CSR or CSC design with so many entries. `pairs` is the sum over its lines of
 * their squared lengths. */
void fr_complete_sparse(fr_design *x, int64_t entries, double pairs);

/* Item `at` of an array of 64-bit or 32-bit indices, and of float or double values. */
FR_INLINE int64_t fr_index_at(const void *array, int64_t at, bool long_indices) {
    return long_indices ? ((const int64_t *)array)[at] : ((const int32_t *)array)[at];
}
FR_INLINE double fr_value_at(const void *array, int64_t at, bool float32) {
    return float32 ? ((const float *)array)[at] : ((const double *)array)[at];
}
FR_INLINE void fr_set_value(void *array, int64_t at, double value, bool float32) {
    if (float32)
        ((float *)array)[at] = (float)value;
    else
        ((double *)array)[at] = value;
}

#endif
