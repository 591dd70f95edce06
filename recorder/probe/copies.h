/* Saves the host bytes that a copy sends to the device, as they are when the device reads them. */
#pragma once

#include "recorder/probe/capture.h"

void copies_on_enter(struct capture *capture);
void copies_on_success(struct capture *capture);
void copies_on_host_function(struct capture *capture);

/* Adds the module and name of the variable that a call refers to. */
void copies_name_variable(struct capture *capture);
