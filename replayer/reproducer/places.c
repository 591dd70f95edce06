/* What stands for the job's cards, streams, events and addresses. Each is made at its first use. */
#include <inttypes.h>

#include "replayer/reproducer/program.h"

enum {
    MAX_CARDS = 256 /* as in support.h */
};

void program_use_card(struct program *program, uint64_t card)
{
    card %= MAX_CARDS;
    if (program->has_card && program->card == card)
        return;
    statement(program, NULL, "use_card(%" PRIu64 ")", card);
    if (program->device.replay->has_peers && program->has_card && !map_get(&program->cards, card))
        source_line(program, "enable_peers(%" PRIu64 ");", card);
    map_put(&program->cards, card, program);
    program->has_card = true;
    program->card = card;
}

struct expression program_stream(struct program *program, struct origin origin)
{
    const struct stream *stream = origin.stream;
    struct expression name = {"NULL"};
    if (stream && stream->kind != STREAM_LEGACY) {
        name = expression_of("stream_%zu", stream->index);
        if (!map_get(&program->streams, stream->index)) {
            map_put(&program->streams, stream->index, program);
            source_declare(program, "CUstream %s", name.text);
            program_use_card(program, stream->device);
            statement(program, NULL, "DRIVER(cuStreamCreate)(&%s, CU_STREAM_%s)", name.text,
                      stream->kind == STREAM_BLOCKING ? "DEFAULT" : "NON_BLOCKING");
        }
    }
    program_use_card(program, origin.card);
    return name;
}

/* An event is recorded on streams of its own card, and the job may reuse its handle on another. */
struct expression program_event(struct program *program, struct origin origin, uint64_t event,
                                bool is_recorded)
{
    struct event {
        uint64_t number, card;
    } *known = map_get(&program->events, event);
    uint64_t card = origin.stream ? origin.stream->device : origin.card;
    if (!known || (is_recorded && known->card != card)) {
        free(known);
        known = must_copy(&(struct event){++program->serial, card}, sizeof *known);
        map_put(&program->events, event, known);
        source_declare(program, "CUevent event_%" PRIu64, known->number);
        program_use_card(program, card);
        statement(program, NULL,
                  "DRIVER(cuEventCreate)(&event_%" PRIu64 ", CU_EVENT_DISABLE_TIMING)",
                  known->number);
    }
    return expression_of("event_%" PRIu64, known->number);
}

const struct range *program_buffer_at(const struct program *program, uint64_t address)
{
    const struct range *range = ranges_at(&program->buffers, address);
    /* A pointer may mark the end of its buffer. */
    return range || !address ? range : ranges_at(&program->buffers, address - 1);
}

struct expression program_pointer(const struct program *program, uint64_t address)
{
    const struct range *buffer = program_buffer_at(program, address);
    if (!buffer)
        return address ? expression_of("(void *)0x%" PRIx64, address) : expression_of("NULL");
    if (address == buffer->base)
        return expression_of("buffer_%" PRIu64, buffer->word);
    return expression_of("AT(buffer_%" PRIu64 ", %" PRIu64 ")", buffer->word,
                         address - buffer->base);
}

uint64_t program_place(struct program *program, uint64_t address, uint64_t size)
{
    ranges_evict(&program->buffers, address, size);
    ranges_add(&program->buffers, (struct range){address, size, ++program->serial});
    source_declare(program, "void *buffer_%" PRIu64, program->serial);
    return program->serial;
}
