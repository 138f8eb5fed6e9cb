/* Class labels as codes, without sorting them. */
#ifndef FR_LABELS_H
#define FR_LABELS_H

#include "runtime/run.h"

enum { FR_MOST_CODES = 256 };

/* Numbers the distinct byte patterns among `count` items of `size` bytes in order of appearance.
 * first[code] is set to where each first appears. Returns how many there are, or -1 if there are
 * more than FR_MOST_CODES. */
int fr_encode_labels(const void *items, int64_t count, int64_t size, uint8_t *codes,
                     int64_t *first);

/* codes[i] = table[codes[i]] */
void fr_recode_labels(uint8_t *codes, int64_t count, const uint8_t *table);

#endif
