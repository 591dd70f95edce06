/* The way into the runtime, which keeps little of its own and mostly calls the driver. */
#pragma once

#include "emulator/core.h"
#include "emulator/runtime_handlers.h"

/* Calls the driver. The two libraries number their statuses alike. */
#define DRIVER(function, ...) ((cudaError_t)emulator_driver()->function(__VA_ARGS__))

/* As cudaRuntimeGetVersion gives it. The same code is linked into a library for each version. */
extern const int runtime_version;

/* For the generated entry points. */
bool runtime_call_begin(struct call *call);
cudaError_t runtime_call_end(struct call *call);
cudaError_t runtime_lacks(const char *name);
int runtime_call_lacking(const char *name, CUpti_CallbackId callback_id);

/* Keeps the thread's context if it has a live one; else makes a primary context current. */
cudaError_t runtime_ensure_context(void);
