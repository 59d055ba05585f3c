// The queries that need no state: the card's properties, and the names of errors. gemmlab defines
// the CARD_ macros.

// X(attribute, field of cudaDeviceProp, value)
#define PROPERTIES(X)                                                                        \
    X(ComputeCapabilityMajor, major, CARD_SM / 10)                                           \
    X(ComputeCapabilityMinor, minor, CARD_SM % 10)                                           \
    X(MultiProcessorCount, multiProcessorCount, CARD_MULTIPROCESSORS)                        \
    X(WarpSize, warpSize, 32)                                                                \
    X(MaxThreadsPerBlock, maxThreadsPerBlock, 1024)                                          \
    X(MaxBlockDimX, maxThreadsDim[0], 1024)                                                  \
    X(MaxBlockDimY, maxThreadsDim[1], 1024)                                                  \
    X(MaxBlockDimZ, maxThreadsDim[2], 64)                                                    \
    X(MaxGridDimX, maxGridSize[0], INT32_MAX)                                                \
    X(MaxGridDimY, maxGridSize[1], 65535)                                                    \
    X(MaxGridDimZ, maxGridSize[2], 65535)                                                    \
    X(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor, 32 * CARD_MAX_WARPS)         \
    X(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor, CARD_MAX_BLOCKS)               \
    X(MaxRegistersPerBlock, regsPerBlock, 65536)                                             \
    X(MaxRegistersPerMultiprocessor, regsPerMultiprocessor, 65536)                           \
    X(MaxSharedMemoryPerBlock, sharedMemPerBlock, 48 * 1024)                                 \
    X(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin, 1024 * CARD_SHARED_KB_PER_BLOCK) \
    X(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor, 1024 * CARD_SHARED_KB)   \
    X(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock, CARD_SM >= 80 ? 1024 : 0)     \
    X(TotalConstantMemory, totalConstMem, 65536)                                             \
    X(L2CacheSize, l2CacheSize, CARD_L2_BYTES)                                               \
    X(MaxPitch, memPitch, INT32_MAX)                                                         \
    X(TextureAlignment, textureAlignment, 512)                                               \
    X(GlobalMemoryBusWidth, memoryBusWidth, CARD_BUS_BITS)                                   \
    X(AsyncEngineCount, asyncEngineCount, 2)                                                 \
    X(CanMapHostMemory, canMapHostMemory, 1)                                                 \
    X(ConcurrentKernels, concurrentKernels, 1)                                               \
    X(ConcurrentManagedAccess, concurrentManagedAccess, 1)                                   \
    X(CooperativeLaunch, cooperativeLaunch, 1)                                               \
    X(ClusterLaunch, clusterLaunch, CARD_SM >= 90 ? 1 : 0)                                   \
    X(HostRegisterSupported, hostRegisterSupported, 1)                                       \
    X(ManagedMemory, managedMemory, 1)                                                       \
    X(MemoryPoolsSupported, memoryPoolsSupported, 1)                                         \
    X(StreamPrioritiesSupported, streamPrioritiesSupported, 1)                               \
    X(UnifiedAddressing, unifiedAddressing, 1)

// CUDA 13 has these only as attributes.
#define FORMER_PROPERTIES(X)                                   \
    X(ClockRate, clockRate, CARD_CLOCK_KHZ)                    \
    X(MemoryClockRate, memoryClockRate, CARD_MEMORY_CLOCK_KHZ) \
    X(GpuOverlap, deviceOverlap, 1)

// X(name, what libcudart calls it)
#define ERRORS(X)                                                                                  \
    X(cudaSuccess, "no error")                                                                     \
    X(cudaErrorInvalidValue, "invalid argument")                                                   \
    X(cudaErrorMemoryAllocation, "out of memory")                                                  \
    X(cudaErrorInitializationError, "initialization error")                                        \
    X(cudaErrorInvalidConfiguration, "invalid configuration argument")                             \
    X(cudaErrorInvalidPitchValue, "invalid pitch argument")                                        \
    X(cudaErrorInvalidSymbol, "invalid device symbol")                                             \
    X(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy")                        \
    X(cudaErrorInvalidDeviceFunction, "invalid device function")                                   \
    X(cudaErrorInvalidDevice, "invalid device ordinal")                                            \
    X(cudaErrorInvalidResourceHandle, "invalid resource handle")                                   \
    X(cudaErrorIllegalState, "the operation cannot be performed in the present state")             \
    X(cudaErrorNotReady, "device not ready")                                                       \
    X(cudaErrorIllegalAddress, "an illegal memory access was encountered")                         \
    X(cudaErrorLaunchOutOfResources, "too many resources requested for launch")                    \
    X(cudaErrorLaunchTimeout, "the launch timed out and was terminated")                           \
    X(cudaErrorAssert, "device-side assert triggered")                                             \
    X(cudaErrorHostMemoryAlreadyRegistered,                                                        \
      "part or all of the requested memory range is already mapped")                               \
    X(cudaErrorHostMemoryNotRegistered,                                                            \
      "pointer does not correspond to a registered memory region")                                 \
    X(cudaErrorMisalignedAddress, "misaligned address")                                            \
    X(cudaErrorLaunchFailure, "unspecified launch failure")                                        \
    X(cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch")                 \
    X(cudaErrorNotSupported, "operation not supported")                                            \
    X(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing")       \
    X(cudaErrorStreamCaptureInvalidated,                                                           \
      "operation failed due to a previous error during capture")                                   \
    X(cudaErrorStreamCaptureMerge,                                                                 \
      "operation would result in a merge of separate capture sequences")                           \
    X(cudaErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began")     \
    X(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work")                        \
    X(cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream")  \
    X(cudaErrorStreamCaptureImplicit,                                                              \
      "operation would make the legacy stream depend on a capturing blocking stream")              \
    X(cudaErrorCapturedEvent,                                                                      \
      "operation not permitted on an event last recorded in a capturing stream")                   \
    X(cudaErrorGraphExecUpdateFailure,                                                             \
      "the graph update was not performed because it included changes which violated constraints " \
      "specific to instantiated graph update")                                                     \
    X(cudaErrorInvalidClusterSize,                                                                 \
      "a kernel launch error has occurred due to cluster misconfiguration")                        \
    X(cudaErrorUnknown, "unknown error")

static cudaError_t check_device(const char* function, int device) {
    return device == 0 ? cudaSuccess : record(gemmlab::call("no such device", function, {device}));
}

template <class T>
static cudaError_t answer(T* result, T value) {
    if (!result) return record(cudaErrorInvalidValue);
    *result = value;
    return cudaSuccess;
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
    return answer(count, 1);
}
cudaError_t cudaGetDevice(int* device) {
    return answer(device, 0);
}
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) {
    return answer(device, 0);
}
cudaError_t cudaSetDevice(int device) {
    return check_device(__func__, device);
}
cudaError_t cudaDriverGetVersion(int* version) {
    return answer(version, CUDART_VERSION);
}
cudaError_t cudaRuntimeGetVersion(int* version) {
    return answer(version, CUDART_VERSION);
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
    return answer(can, 0);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -1;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    if (auto error = check_device(__func__, device)) return error;
    cudaDeviceProp all = {"Simulated " CARD_NAME};
    all.totalGlobalMem = CARD_MEMORY_BYTES;
#define SET(attribute, field, value) all.field = value;
    PROPERTIES(SET)
#if CUDART_VERSION < 13000
    FORMER_PROPERTIES(SET)
#endif
    return answer(properties, all);
}

cudaError_t cudaDeviceGetAttribute(int* result, cudaDeviceAttr wanted, int device) {
    if (auto error = check_device(__func__, device)) return error;
#define GET(attribute, field, value) \
    if (wanted == cudaDevAttr##attribute) return answer(result, value);
    PROPERTIES(GET)
    FORMER_PROPERTIES(GET)
    return answer(result, 0);
}

const char* cudaGetErrorName(cudaError_t error) {
#define NAME(name, text) \
    if (error == name) return #name;
    ERRORS(NAME)
    return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
#define TEXT(name, text) \
    if (error == name) return text;
    ERRORS(TEXT)
    return "unrecognized error code";
}

}  // extern "C"
