/* From a key for each row to a code for each row. No result depends on the number of threads. */
#ifndef FR_KEYS_KEYS_H
#define FR_KEYS_KEYS_H

#include "runtime/run.h"

/* Numbers the distinct items, of `size` bytes each: in rising order if they are integers that lie
 * close together, and otherwise as they appear. `first` is set to the first row with each code; the
 * run owns it. */
fr_status fr_code_keys(fr_run *run, const void *items, int64_t rows, int64_t size, int32_t *codes,
                       const int64_t **first, int64_t *distinct);

/* codes[i] = table[codes[i]] */
fr_status fr_recode_keys(fr_run *run, int32_t *codes, int64_t rows, const int32_t *table);

#endif
