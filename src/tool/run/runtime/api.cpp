// The CUDA runtime's functions that do not depend on which stream is the default one.

#include "api.hpp"

using gemmlab::enter;
using gemmlab::SYNCHRONOUS;

static thread_local cudaError_t last_error;

int gemmlab::remember_error(int code) {
    if (code != cudaSuccess && code != cudaErrorNotReady) last_error = (cudaError_t)code;
    return code;
}

static cudaError_t allocate_rows(const char* function, void** pointer, size_t* pitch, size_t width,
                                 size_t rows) {
    *pitch = (width + 511) / 512 * 512;
    return record(gemmlab::call("allocate rows", function, {pointer, *pitch, width, rows}));
}

struct Configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    void* caller;
};

// A stack, because evaluating a launch's arguments can launch another kernel.
static thread_local Configuration configurations[16];
static thread_local int configuration_count;
// Set between the pop of a configuration and its launch.
static thread_local void* chevron_caller;

void* gemmlab::take_chevron_caller() {
    void* caller = chevron_caller;
    chevron_caller = nullptr;
    return caller;
}

extern "C" {

// What the code that nvcc generates calls. crt/host_runtime.h declares these.

void** __cudaRegisterFatBinary(void* wrapper) {
    gemmlab::describe_object_at(wrapper);
    gemmlab::call("register module", __func__, {wrapper});
    return (void**)wrapper;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void** module) {
    gemmlab::call("unregister module", __func__, {module});
}
char __cudaInitModule(void**) {
    return 1;
}
void __cudaRegisterFunction(void** module, const char* kernel, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
    SERVE("register kernel", module, kernel, name, strlen(name));
}
void __cudaRegisterVar(void** module, char* shadow, char*, const char* name, int, size_t, int,
                       int) {
    SERVE("register variable", module, shadow, name, strlen(name), false);
}
void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t,
                              int, int) {
    SERVE("register variable", module, pointer, name, strlen(name), true);
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    configurations[configuration_count++ % 16] = {grid, block, shared, stream,
                                                  __builtin_return_address(0)};
    return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    const Configuration& top = configurations[--configuration_count % 16];
    *grid = top.grid, *block = top.block, *shared = top.shared, *(cudaStream_t*)stream = top.stream;
    chevron_caller = top.caller;
    return cudaSuccess;
}
cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
    *handle = kernel;
    return cudaSuccess;
}

// Kernels

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
    uint64_t values[5];
    if (auto error = SERVE("kernel attributes", values, kernel)) return error;
    *attributes = {};
    attributes->numRegs = values[0];
    attributes->sharedSizeBytes = values[1];
    attributes->maxDynamicSharedSizeBytes = values[2];
    attributes->maxThreadsPerBlock = values[3];
    attributes->ptxVersion = attributes->binaryVersion = values[4];
    attributes->preferredShmemCarveout = cudaSharedmemCarveoutDefault;
    return cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout ||
        attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
        return cudaSuccess;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
        gemmlab::call("refuse", "cudaFuncSetAttribute with a cluster attribute");
    return SERVE("allow shared memory", kernel, value);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, size_t shared) {
    return SERVE("occupancy", blocks, kernel, threads, shared);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned) {
    return SERVE("occupancy", blocks, kernel, threads, shared);
}

// Errors

cudaError_t cudaPeekAtLastError() {
    return (cudaError_t)gemmlab::call("last error", __func__, {last_error});
}
cudaError_t cudaGetLastError() {
    cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}

// Allocation

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
    return SERVE("allocate", pointer, bytes);
}
cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
    return allocate_rows(__func__, pointer, pitch, width, height);
}
cudaError_t cudaMalloc3D(cudaPitchedPtr* array, cudaExtent size) {
    array->xsize = size.width, array->ysize = size.height;
    return allocate_rows(__func__, &array->ptr, &array->pitch, size.width,
                         size.height * size.depth);
}
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
    return SERVE("allocate managed", pointer, bytes);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
    return SERVE("allocate pinned", pointer, bytes);
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
    return SERVE("allocate pinned", pointer, bytes);
}
cudaError_t cudaFree(void* pointer) {
    return SERVE("free", enter(nullptr) | SYNCHRONOUS, pointer, false);
}
cudaError_t cudaFreeHost(void* pointer) {
    return SERVE("free", enter(nullptr) | SYNCHRONOUS, pointer, true);
}
cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
    return SERVE("pin", pointer, bytes,
                 gemmlab::heap_bytes(pointer) ? malloc_usable_size(pointer) : 0);
}
cudaError_t cudaHostUnregister(void* pointer) {
    enter(nullptr);
    return SERVE("unpin", pointer);
}
cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
    return SERVE("device pointer", device, host);
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    return SERVE("free memory", free, total);
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    uint64_t values[3];
    if (auto error = SERVE("pointer attributes", values, pointer)) return error;
    *attributes = {(cudaMemoryType)values[0], values[0] ? 0 : cudaInvalidDeviceId, (void*)values[1],
                   (void*)values[2]};
    return cudaSuccess;
}
cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
    size_t size;
    return SERVE("symbol", address, &size, symbol);
}
cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
    void* address;
    return SERVE("symbol", &address, size, symbol);
}

// Streams and events

cudaError_t cudaDeviceSynchronize() {
    enter(nullptr);
    return SERVE("synchronize device");
}
cudaError_t cudaThreadSynchronize() {
    return cudaDeviceSynchronize();
}
cudaError_t cudaDeviceReset() {
    enter(nullptr);
    last_error = cudaSuccess;
    return SERVE("reset");
}
cudaError_t cudaThreadExit() {
    return cudaDeviceReset();
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    return SERVE("create stream", stream, true);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return SERVE("create stream", stream, !(flags & cudaStreamNonBlocking));
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return SERVE("destroy stream", stream);
}
cudaError_t cudaEventCreate(cudaEvent_t* event) {
    return SERVE("create event", event, true);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    return SERVE("create event", event, !(flags & cudaEventDisableTiming));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return SERVE("destroy event", event);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return SERVE("synchronize event", event);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
    return SERVE("query event", event);
}
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    return SERVE("elapsed time", ms, start, end);
}

// Hints, which affect only speed

#if CUDART_VERSION >= 13000
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, cudaMemLocation) {
#else
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, int) {
#endif
    return cudaSuccess;
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) {
    *pool = (cudaMemPool_t)1;
    return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
    return cudaSuccess;
}
cudaError_t cudaCtxResetPersistingL2Cache() {
    return cudaSuccess;
}
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) {
    return cudaSuccess;
}
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) {
    return cudaSuccess;
}
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) {
    return cudaSuccess;
}
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) {
    return cudaSuccess;
}
cudaError_t cudaSetDeviceFlags(unsigned) {
    return cudaSuccess;
}
cudaError_t cudaProfilerStart() {
    return cudaSuccess;
}
cudaError_t cudaProfilerStop() {
    return cudaSuccess;
}

}  // extern "C"
