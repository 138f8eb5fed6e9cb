/* Counter-based random numbers: the same index gives the same number on any thread. */
#ifndef FR_RANDOM_H
#define FR_RANDOM_H

#include <stdint.h>

/* The output function of Steele, Lea and Flood's SplitMix64. */
static inline uint64_t fr_hash(uint64_t index) {
    uint64_t z = (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* In [0, 1). */
static inline double fr_uniform(uint64_t index) { return (double)(fr_hash(index) >> 11) * 0x1p-53; }

#endif
