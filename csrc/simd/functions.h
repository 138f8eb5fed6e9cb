/* The vector exp and log applied to arrays, so that tests can reach them. */
#ifndef FR_FUNCTIONS_H
#define FR_FUNCTIONS_H

#include "simd/isa.h"

typedef enum { FR_EXP, FR_EXP_NEGATIVE, FR_LOG, FR_LOG1P_POSITIVE } fr_function;

typedef struct {
    /* x[i] = function(x[i]) */
    void (*apply)(fr_function function, double *x, int64_t count);
} fr_function_kernels;

FR_DECLARE_KERNELS(fr_function_kernels, fr_functions)

#endif
