/*
 * The short way for cuDNN's commonest calls, those with SIGNATURE_SETTER. It writes the same
 * records as the usual way, except that it seldom reads the clock.
 */
#pragma once

#include "recorder/probe/calls.h"

/* Comes after a setter has gone the usual way; its thread and its stub then take the short one. */
void setters_take_over(size_t stub, const struct frame *frame);
