// The module that driver.cu loads.
__device__ int bias = 5;

extern "C" __global__ void scatter(int *out, char factor, const int *index)
{
    out[index[threadIdx.x]] = threadIdx.x * factor + bias; // fault: scatter
}
