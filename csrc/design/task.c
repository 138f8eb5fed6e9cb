#include "design/task.h"

#include <string.h>

void fr_carry(fr_message *message, void *value, size_t size) {
    if (message->arriving)
        memcpy(value, message->bytes + message->used, size);
    else if (message->bytes)
        memcpy(message->bytes + message->used, value, size);
    message->used += (int64_t)size;
}

void *fr_carry_room(fr_message *message, void *pointer, size_t size) {
    message->used = fr_round_up(message->used, FR_PAD * sizeof(double));
    void *room;
    if (message->arriving) memcpy(pointer, &(void *){message->bytes + message->used}, sizeof room);
    memcpy(&room, pointer, sizeof room);
    message->used += (int64_t)size;
    return room;
}

void fr_carry_doubles(fr_message *message, void *pointer, int64_t count) {
    void *array;
    memcpy(&array, pointer, sizeof array);
    bool present = array;
    FR_CARRY(message, present);
    if (!present) return;
    const int64_t size = fr_padded(count) * (int64_t)sizeof(double);
    fr_carry_room(message, pointer, (size_t)size);
    if (message->bytes && !message->arriving)
        memcpy(message->bytes + message->used - size, array, (size_t)size);
}

void fr_carry_standardisation(fr_message *message, fr_standardisation *standardisation,
                              int64_t columns) {
    FR_CARRY(message, standardisation->shifted);
    fr_carry_doubles(message, &standardisation->shift, columns);
    fr_carry_doubles(message, &standardisation->scale, columns);
}
