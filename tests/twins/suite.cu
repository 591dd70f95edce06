// Faulty kernels with healthy twins, run as `suite CASE [faulty]`. The guilty line of each ends
// with `// CASE: KIND`. A healthy twin checks its result against the host's.
#include "bounds.cuh"
#include "divergence.cuh"
#include "loops.cuh"
#include "non_finite.cuh"
#include "races.cuh"
#include "streams.cuh"
#include "uninitialised.cuh"

int main(int argc, char **argv)
{
    faulty = argc > 2 && strcmp(argv[2], "faulty") == 0;
    for (const Case &each : cases()) {
        if (argc > 1 && strcmp(argv[1], each.name) == 0) {
            each.run();
            CHECK(cudaDeviceSynchronize);
            puts("ok");
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE [faulty]\n", argv[0]);
    return 2;
}
