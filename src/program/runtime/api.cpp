// The CUDA runtime's functions. The toolkit's own header declares them, so the compiler checks each
// signature.

#include <cuda_runtime_api.h>

using gemmlab::heap_bytes;

static thread_local cudaError_t last_error;

static cudaError_t record(int code) {
    if (code != cudaSuccess) last_error = (cudaError_t)code;
    return (cudaError_t)code;
}

#define SERVE(operation, ...) record(gemmlab::call(operation, __func__, {__VA_ARGS__}))

// Stands for the stream of a call that has none, and that waits for the default stream.
static const cudaStream_t BLOCKING = (cudaStream_t)-1;

static cudaError_t copy(const char* function, void* to, size_t to_pitch, const void* from,
                        size_t from_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                        cudaStream_t stream) {
    return record(gemmlab::call("copy", function,
                                {to, to_pitch, heap_bytes(to), from, from_pitch, heap_bytes(from),
                                 width, height, kind, stream}));
}

static cudaError_t copy(const char* function, void* to, const void* from, size_t bytes,
                        cudaMemcpyKind kind, cudaStream_t stream) {
    return copy(function, to, bytes, from, bytes, bytes, 1, kind, stream);
}

// There are no cudaArrays, since the calls that create them are refused.
static cudaError_t copy(const char* function, const cudaMemcpy3DParms& p, cudaStream_t stream) {
    auto slice = [](const cudaPitchedPtr& array, const cudaPos& at, size_t z) {
        return (char*)array.ptr + ((at.z + z) * array.ysize + at.y) * array.pitch + at.x;
    };
    for (size_t z = 0; z < p.extent.depth; ++z) {
        if (auto error = copy(function, slice(p.dstPtr, p.dstPos, z), p.dstPtr.pitch,
                              slice(p.srcPtr, p.srcPos, z), p.srcPtr.pitch, p.extent.width,
                              p.extent.height, p.kind, stream))
            return error;
    }
    return cudaSuccess;
}

static cudaError_t copy_symbol(const char* function, bool to_symbol, const void* symbol,
                               size_t offset, const void* other, size_t bytes, cudaMemcpyKind kind,
                               cudaStream_t stream) {
    char* start;
    size_t size;
    if (auto error = record(gemmlab::call("symbol", function, {&start, &size, symbol})))
        return error;
    return to_symbol ? copy(function, start + offset, other, bytes, kind, stream)
                     : copy(function, (void*)other, start + offset, bytes, kind, stream);
}

static cudaError_t allocate_rows(const char* function, void** pointer, size_t* pitch, size_t width,
                                 size_t rows) {
    *pitch = (width + 511) / 512 * 512;
    return record(gemmlab::call("allocate", function, {pointer, *pitch * rows}));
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

static cudaError_t launch(const char* function, const void* kernel, dim3 grid, dim3 block,
                          void** arguments, size_t shared, cudaStream_t stream,
                          bool cooperative = false) {
    void* caller = chevron_caller;
    chevron_caller = nullptr;
    return record(gemmlab::call("launch", function,
                                {kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                                 stream, arguments, cooperative, caller}));
}

extern "C" {

// What the code that nvcc generates calls. crt/host_runtime.h declares these.

void** __cudaRegisterFatBinary(void* wrapper) {
    gemmlab::call("register module", __func__, {wrapper});
    return (void**)wrapper;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {
    gemmlab::call("exit", __func__);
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
cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
    return launch(__func__, kernel, grid, block, arguments, shared, stream);
}

// Launches

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared, cudaStream_t stream) {
    return launch(__func__, kernel, grid, block, arguments, shared, stream);
}
cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        size_t shared, cudaStream_t stream) {
    return launch(__func__, kernel, grid, block, arguments, shared, stream, true);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments) {
    bool cooperative = false;
    for (unsigned i = 0; i < config->numAttrs; ++i) {
        const cudaLaunchAttribute& attribute = config->attrs[i];
        if (attribute.id == cudaLaunchAttributeCooperative) cooperative = attribute.val.cooperative;
        if (attribute.id == cudaLaunchAttributeClusterDimension)
            gemmlab::call("refuse", "cudaLaunchAttributeClusterDimension");
    }
    return launch(__func__, kernel, config->gridDim, config->blockDim, arguments,
                  config->dynamicSmemBytes, config->stream, cooperative);
}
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
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;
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
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) {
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
    return SERVE("free", pointer, false, BLOCKING);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
    return SERVE("free", pointer, false, stream);
}
cudaError_t cudaFreeHost(void* pointer) {
    return SERVE("free", pointer, true, BLOCKING);
}
cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
    return SERVE("pin", pointer, bytes);
}
cudaError_t cudaHostUnregister(void* pointer) {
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

// Copies and fills

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return copy(__func__, to, from, bytes, kind, BLOCKING);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy(__func__, to, from, bytes, kind, stream);
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
    return copy(__func__, to, to_pitch, from, from_pitch, width, height, kind, BLOCKING);
}
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy(__func__, to, to_pitch, from, from_pitch, width, height, kind, stream);
}
cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) {
    return copy(__func__, *parameters, BLOCKING);
}
cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* parameters, cudaStream_t stream) {
    return copy(__func__, *parameters, stream);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
    return copy_symbol(__func__, true, symbol, offset, from, bytes, kind, BLOCKING);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(__func__, true, symbol, offset, from, bytes, kind, stream);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
    return copy_symbol(__func__, false, symbol, offset, to, bytes, kind, BLOCKING);
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(__func__, false, symbol, offset, to, bytes, kind, stream);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
    return SERVE("fill", to, bytes, value, bytes, 1, BLOCKING);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    return SERVE("fill", to, bytes, value, bytes, 1, stream);
}
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
    return SERVE("fill", to, pitch, value, width, height, BLOCKING);
}
cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return SERVE("fill", to, pitch, value, width, height, stream);
}
cudaError_t cudaMemset3D(cudaPitchedPtr array, int value, cudaExtent size) {
    for (size_t z = 0; z < size.depth; ++z) {
        if (auto error = SERVE("fill", (char*)array.ptr + z * array.ysize * array.pitch,
                               array.pitch, value, size.width, size.height, BLOCKING))
            return error;
    }
    return cudaSuccess;
}

// Streams and events. Work is done as soon as it is issued, so a query always finds it complete.

cudaError_t cudaDeviceSynchronize() {
    return SERVE("synchronize device");
}
cudaError_t cudaThreadSynchronize() {
    return SERVE("synchronize device");
}
cudaError_t cudaDeviceReset() {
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
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return SERVE("synchronize stream", stream);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return SERVE("synchronize stream", stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return SERVE("wait for event", stream, event);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
    callback(stream, SERVE("synchronize stream", stream), data);
    return cudaSuccess;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    if (auto error = SERVE("synchronize stream", stream)) return error;
    function(data);
    return cudaSuccess;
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
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return SERVE("record event", event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
    return SERVE("record event", event, stream);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return SERVE("synchronize event", event);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
    return SERVE("synchronize event", event);
}
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    return SERVE("elapsed time", ms, start, end);
}

// Hints, which affect only speed

#if CUDART_VERSION >= 13000
cudaError_t cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned, cudaStream_t) {
    return cudaSuccess;
}
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, cudaMemLocation) {
    return cudaSuccess;
}
#else
cudaError_t cudaMemPrefetchAsync(const void*, size_t, int, cudaStream_t) {
    return cudaSuccess;
}
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, int) {
    return cudaSuccess;
}
#endif
cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void*, size_t, unsigned) {
    return cudaSuccess;
}
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue*) {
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
