/* Loads a module twice. The second copy's variable may get the first one's address. */
#include <cuda.h>

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .global .u32 at;\n"
                          ".visible .entry store(.param .u64 out) {\n"
                          "  .reg .b64 %a, %b;\n  .reg .b32 %i;\n"
                          "  ld.param.u64 %a, [out];\n  ld.global.u32 %i, [at];\n"
                          "  mad.wide.u32 %b, %i, 4, %a;\n  st.global.u32 [%b], %i;\n  ret;\n}\n";

int main(void)
{
    static const unsigned indices[] = {3, 99};
    CUcontext context;
    CUdeviceptr out;
    int failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                 cuMemAlloc(&out, 16);
    for (int i = 0; !failed && i < 2; i++) {
        CUmodule module;
        CUfunction store;
        CUdeviceptr at;
        failed = cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&store, module, "store") ||
                 cuModuleGetGlobal(&at, 0, module, "at") || cuMemcpyHtoD(at, &indices[i], 4) ||
                 cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&out}, 0) ||
                 cuCtxSynchronize() || cuModuleUnload(module);
    }
    return failed;
}
