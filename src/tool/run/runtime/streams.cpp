// The CUDA runtime's functions that use a stream. For code that is compiled with
// --default-stream per-thread, the header gives each a second name, and this file is built again.

#include "api.hpp"

using gemmlab::heap_bytes;

static cudaStream_t own(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (!stream) return cudaStreamPerThread;
#endif
    return stream;
}

static uint64_t enter_own(cudaStream_t stream) {
    return gemmlab::enter(own(stream));
}

static uint64_t synchronous() {
    return enter_own(nullptr) | gemmlab::SYNCHRONOUS;
}

static cudaError_t copy(const char* function, void* to, size_t to_pitch, const void* from,
                        size_t from_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                        uint64_t stream) {
    return record(gemmlab::call("copy", function,
                                {stream, to, to_pitch, heap_bytes(to), from, from_pitch,
                                 heap_bytes(from), width, height, kind}));
}

static cudaError_t copy(const char* function, void* to, const void* from, size_t bytes,
                        cudaMemcpyKind kind, uint64_t stream) {
    return copy(function, to, bytes, from, bytes, bytes, 1, kind, stream);
}

// There are no cudaArrays, since the calls that create them are refused.
static cudaError_t copy(const char* function, const cudaMemcpy3DParms& p, uint64_t stream) {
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
                               uint64_t stream) {
    char* start;
    size_t size;
    if (auto error = record(gemmlab::call("symbol", function, {&start, &size, symbol})))
        return error;
    return to_symbol ? copy(function, start + offset, other, bytes, kind, stream)
                     : copy(function, (void*)other, start + offset, bytes, kind, stream);
}

static cudaError_t launch(const char* function, const void* kernel, dim3 grid, dim3 block,
                          void** arguments, size_t shared, cudaStream_t stream,
                          bool cooperative = false, dim3 cluster = {0, 0, 0}) {
    void* caller = gemmlab::take_chevron_caller();
    return record(
        gemmlab::call("launch", function,
                      {enter_own(stream), kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                       cluster.x, cluster.y, cluster.z, shared, arguments, cooperative, caller}));
}

static cudaError_t find_in_driver(const char* name, void** function,
                                  cudaDriverEntryPointQueryResult* status) {
    *function = gemmlab::driver_function(name);
    if (status) *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

extern "C" {

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define __cudaLaunchKernel __cudaLaunchKernel_ptsz
#endif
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
    dim3 cluster = {0, 0, 0};
    for (unsigned i = 0; i < config->numAttrs; ++i) {
        const cudaLaunchAttribute& attribute = config->attrs[i];
        if (attribute.id == cudaLaunchAttributeCooperative) cooperative = attribute.val.cooperative;
        const auto& size = attribute.val.clusterDim;
        if (attribute.id == cudaLaunchAttributeClusterDimension) cluster = {size.x, size.y, size.z};
    }
    return launch(__func__, kernel, config->gridDim, config->blockDim, arguments,
                  config->dynamicSmemBytes, config->stream, cooperative, cluster);
}

// Copies and fills

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return copy(__func__, to, from, bytes, kind, synchronous());
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy(__func__, to, from, bytes, kind, enter_own(stream));
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
    return copy(__func__, to, to_pitch, from, from_pitch, width, height, kind, synchronous());
}
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy(__func__, to, to_pitch, from, from_pitch, width, height, kind, enter_own(stream));
}
cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) {
    return copy(__func__, *parameters, synchronous());
}
cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* parameters, cudaStream_t stream) {
    return copy(__func__, *parameters, enter_own(stream));
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
    return copy_symbol(__func__, true, symbol, offset, from, bytes, kind, synchronous());
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(__func__, true, symbol, offset, from, bytes, kind, enter_own(stream));
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
    return copy_symbol(__func__, false, symbol, offset, to, bytes, kind, synchronous());
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(__func__, false, symbol, offset, to, bytes, kind, enter_own(stream));
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
    return SERVE("fill", synchronous(), to, bytes, value, bytes, 1);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    return SERVE("fill", enter_own(stream), to, bytes, value, bytes, 1);
}
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
    return SERVE("fill", synchronous(), to, pitch, value, width, height);
}
cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return SERVE("fill", enter_own(stream), to, pitch, value, width, height);
}
cudaError_t cudaMemset3D(cudaPitchedPtr array, int value, cudaExtent size) {
    for (size_t z = 0; z < size.depth; ++z) {
        if (auto error =
                SERVE("fill", synchronous(), (char*)array.ptr + z * array.ysize * array.pitch,
                      array.pitch, value, size.width, size.height))
            return error;
    }
    return cudaSuccess;
}

// Allocation, events and waiting

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
    return SERVE("allocate in stream", enter_own(stream), pointer, bytes);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
    return SERVE("free", enter_own(stream), pointer, false);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return SERVE("synchronize stream", enter_own(stream));
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return SERVE("query stream", enter_own(stream));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return SERVE("wait for event", enter_own(stream), event);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return SERVE("record event", enter_own(stream), event);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    if (flags & cudaEventRecordExternal) gemmlab::call("refuse", "cudaEventRecordExternal");
    return SERVE("record event", enter_own(stream), event);
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
    return record(gemmlab::add_host_function(__func__, gemmlab::number_of(own(stream)), nullptr,
                                             (void (*)(void*, int, void*))callback, stream, data));
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    return record(gemmlab::add_host_function(__func__, gemmlab::number_of(own(stream)), function,
                                             nullptr, stream, data));
}

// Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return SERVE("begin capture", enter_own(stream), mode == cudaStreamCaptureModeGlobal);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    return SERVE("end capture", enter_own(stream), graph);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    return SERVE("capture status", gemmlab::number_of(own(stream)), status);
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
    return SERVE("launch graph", enter_own(stream), instance);
}
cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t stream) {
    return SERVE("hint", enter_own(stream));
}

// The driver API

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult* status) {
    return find_in_driver(name, function, status);
}
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
    return find_in_driver(name, function, status);
}
#endif

// Hints. One in the default stream still orders the other streams.

#if CUDART_VERSION >= 13000
cudaError_t cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned,
                                 cudaStream_t stream) {
#else
cudaError_t cudaMemPrefetchAsync(const void*, size_t, int, cudaStream_t stream) {
#endif
    return SERVE("hint", enter_own(stream));
}
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void*, size_t, unsigned) {
    return SERVE("hint", enter_own(stream));
}
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue*) {
    return cudaSuccess;
}

}  // extern "C"
