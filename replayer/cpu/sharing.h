/* Virtual memory that is mapped more than once. The host's pages are shared in the same way. */
#pragma once

#include "replayer/cpu/cpu.h"

void cpu_share(struct device *device, struct origin origin, uint64_t maker, uint64_t address,
               uint64_t size);

/* Gives a range of an arena pages of its own again, before it is unmapped. */
void cpu_unshare(const struct cpu *cpu, struct allocation *arena, uint64_t address, uint64_t size);

void cpu_sharing_free(struct cpu *cpu);
