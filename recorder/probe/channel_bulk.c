/* The messages of the bulk ring. */
#include <stdio.h>

#include "recorder/probe/channel.h"
#include "recorder/probe/channel_state.h"
#include "recorder/probe/peek.h"

uint64_t channel_new_payload(void)
{
    return atomic_fetch_add(&channel.header->last_payload, 1) + 1;
}

/* Sends numbers and then up to two texts. */
static bool send_message(enum message_type type, const uint64_t *numbers, size_t count,
                         const char *first, const char *second)
{
    const char *texts[] = {first, second};
    struct prefix prefix;
    set_prefix(&prefix, numbers, count);
    pthread_mutex_lock(&channel.bulk_lock);
    uint8_t *at = channel.staging;
    for (size_t i = 0; i < 2 && texts[i]; i++)
        at = put_bytes(at, texts[i], strnlen(texts[i], CHUNK_BYTES / 4));
    size_t size = (size_t)(at - channel.staging);
    bool sent = lane_make_room(&channel.bulk, prefix.size + size, true);
    if (sent)
        lane_publish(&channel.bulk, type, &prefix, channel.staging, size);
    pthread_mutex_unlock(&channel.bulk_lock);
    return sent;
}

static bool send_pieces(uint64_t payload, uint64_t total, uint64_t offset, const void *bytes,
                        size_t size)
{
    bool sent = true;
    for (size_t done = 0; sent && done < size; done += CHUNK_BYTES) {
        size_t piece = size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES;
        struct prefix prefix;
        set_prefix(&prefix, (uint64_t[]){payload, total, offset + done}, 3);
        pthread_mutex_lock(&channel.bulk_lock);
        sent = lane_make_room(&channel.bulk, prefix.size + piece, false) &&
               peek_bulk(channel.staging, (const uint8_t *)bytes + done, piece);
        if (sent)
            lane_publish(&channel.bulk, MESSAGE_PIECE, &prefix, channel.staging, piece);
        pthread_mutex_unlock(&channel.bulk_lock);
    }
    return sent;
}

bool channel_send_part(uint64_t payload, uint64_t total, uint64_t offset, const void *bytes,
                       size_t size)
{
    return channel_saves_data() && send_pieces(payload, total, offset, bytes, size);
}

bool channel_send_module(uint64_t module, const void *image, size_t size)
{
    uint64_t payload = channel_new_payload();
    return send_message(MESSAGE_MODULE, (uint64_t[]){module, payload}, 2, NULL, NULL) &&
           send_pieces(payload, size, 0, image, size);
}

bool channel_send_frame(uint64_t frame, uint64_t caller, bool is_native, uint64_t place,
                        const char *function, const char *file)
{
    return send_message(MESSAGE_FRAME, (uint64_t[]){frame, caller, is_native, place}, 4, function,
                        file);
}

void channel_send_fact(const char *name, const char *value)
{
    send_message(MESSAGE_FACT, NULL, 0, name, value);
}

void channel_send_number(const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    channel_send_fact(name, text);
}

void channel_send_device(uint64_t ordinal, uint64_t sm, uint64_t memory, const char *name,
                         const char *uuid)
{
    send_message(MESSAGE_DEVICE, (uint64_t[]){ordinal, sm, memory}, 3, name, uuid);
}

const struct answer *channel_ask(enum message_type question, uint64_t module, const char *kernel)
{
    uint32_t number = ++channel.questions;
    struct answer *answer = &channel.slot->answer;
    if (!send_message(question, (uint64_t[]){number, module}, 2, kernel, NULL))
        return NULL;
    struct wait wait = {0};
    for (uint32_t seen; (seen = answer->question) != number;) {
        if (!keep_waiting(&wait, &answer->question, seen))
            return NULL;
    }
    return answer;
}
