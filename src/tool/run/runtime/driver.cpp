// The few functions of the driver API that programs of the runtime API use.

#include <cuda.h>

// X(name, what the driver calls it)
#define RESULTS(X)                                  \
    X(CUDA_SUCCESS, "no error")                     \
    X(CUDA_ERROR_INVALID_VALUE, "invalid argument") \
    X(CUDA_ERROR_NOT_SUPPORTED, "operation not supported")

// The static CUDA runtime loads the driver, and starts by asking for one of these.
#define OWN_RUNTIME(function)                            \
    void refuse_##function() __asm__(#function);         \
    void refuse_##function() {                           \
        gemmlab::call("has its own runtime", #function); \
    }

extern "C" {

OWN_RUNTIME(cuGetProcAddress)
OWN_RUNTIME(cuGetProcAddress_v2)
OWN_RUNTIME(cuGetExportTable)

CUresult cuInit(unsigned) {
    return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
    return (CUresult)cudaDriverGetVersion(version);
}
CUresult cuDeviceGetCount(int* count) {
    return (CUresult)cudaGetDeviceCount(count);
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return (CUresult)cudaSetDevice(ordinal);
}
// The two APIs number the attributes alike.
CUresult cuDeviceGetAttribute(int* result, CUdevice_attribute attribute, CUdevice device) {
    return (CUresult)cudaDeviceGetAttribute(result, (cudaDeviceAttr)attribute, device);
}

CUresult cuGetErrorName(CUresult error, const char** result) {
#define RESULT_NAME(name, text) \
    if (error == name) return *result = #name, CUDA_SUCCESS;
    RESULTS(RESULT_NAME)
    return *result = nullptr, CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult error, const char** result) {
#define RESULT_TEXT(name, text) \
    if (error == name) return *result = text, CUDA_SUCCESS;
    RESULTS(RESULT_TEXT)
    return *result = nullptr, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    return (CUresult)gemmlab::call("tensor map", __func__,
                                   {map, type, rank, address, sizes, strides, box, steps,
                                    interleave, swizzle, promotion, fill});
}

}  // extern "C"

void* gemmlab::driver_function(const char* name) {
#define OFFER(function) \
    if (!strcmp(name, #function)) return (void*)function;
    OFFER(cuInit)
    OFFER(cuDriverGetVersion)
    OFFER(cuDeviceGetCount)
    OFFER(cuDeviceGet)
    OFFER(cuDeviceGetAttribute)
    OFFER(cuGetErrorName)
    OFFER(cuGetErrorString)
    OFFER(cuTensorMapEncodeTiled)
    // CUTLASS looks this one up beside the other, and calls it only for convolutions.
    if (!strcmp(name, "cuTensorMapEncodeIm2col"))
        return (void*)+[] { gemmlab::call("refuse", "cuTensorMapEncodeIm2col"); };
    gemmlab::call("refuse", name);
    return nullptr;
}
