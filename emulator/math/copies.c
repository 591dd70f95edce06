/* cuBLAS's copies of vectors and matrices between the host and the device. */
#include "emulator/math/calls.h"
#include "replayer/cpu/reference/vendor.h"
#include "schema/api/lines.h"

static uint64_t word_of(const void *call, enum api_role role)
{
    return math_word(call, role);
}

enum outcome math_copy(const struct math_call *call)
{
    const struct driver_entries *driver = emulator_driver();
    struct lines lines = lines_of(call->function, word_of, call);
    bool to_host = call->function->flags & API_TO_HOST;
    REQUIRE(!lines.flaw, "%s", lines.flaw);
    if (!lines.width)
        return OUTCOME_DONE;
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = to_host ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED,
        .srcDevice = math_word(call, ROLE_FROM),
        .srcPitch = lines.count > 1 ? lines.from_pitch : lines.width,
        .dstMemoryType = to_host ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_DEVICE,
        .dstDevice = math_word(call, ROLE_TO),
        .dstPitch = lines.count > 1 ? lines.to_pitch : lines.width,
        .WidthInBytes = lines.width,
        .Height = lines.count,
    };
    CHECK(math_driver_step(math_ensure_context(call)));
    CUresult result =
        call->function->flags & API_ASYNC
            ? driver->cuMemcpy2DAsync_v2(&rows, (CUstream)math_word(call, ROLE_STREAM))
            : driver->cuMemcpy2DUnaligned_v2(&rows);
    REQUIRE_AS(CUBLAS_STATUS_MAPPING_ERROR, !result, "the copy failed with CUDA error %d", result);
    return OUTCOME_DONE;
}
