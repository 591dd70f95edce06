// Built in several ways, some of which the emulator cannot run. Prints the status and the result.
#include <stdio.h>

__managed__ int step = 2;

__global__ void advance(int *cell)
{
#if !defined(__CUDA_ARCH__) || !defined(BODY_FROM) || __CUDA_ARCH__ >= BODY_FROM
    *cell = step;
#endif
}

int main(int count, char **)
{
    int *cell = NULL, value = 0;
    cudaMalloc(&cell, sizeof value);
    if (count > 1)
        step += 40;
    advance<<<1, 1>>>(cell);
    int status = cudaGetLastError();
    cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
    printf("%d %d", status, value);
    return 0;
}
