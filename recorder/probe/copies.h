/* Saves the host bytes that a copy sends to the device, as they are when the device reads them. */
#pragma once

#include "recorder/probe/allocations.h"
#include "schema/api/boxes.h"

static inline struct box copies_box(const struct capture *capture)
{
    return box_of(capture->function, capture_word_of, capture);
}

void copies_on_enter(struct capture *capture);
void copies_on_success(struct capture *capture);
void copies_on_host_function(struct capture *capture);

/* Adds the module and name of the variable that a call refers to. */
void copies_name_variable(struct capture *capture);

/* Whether a copy from that kind of memory is one whose bytes are saved. */
bool copies_send_host_bytes(const struct capture *capture, enum region_kind source);

/* Saves the source of a graph's copy node when the stream gets to where it is now. */
void copies_save_for_graph(struct capture *capture, uint64_t source, struct box box,
                           enum memory_moment moment);
