// cuRAND's generators for the device. Each is one of the real library's generators for the host,
// which give the same sequences, and its numbers are then written to the device.

#include <curand.h>
#include <dlfcn.h>

#include <cstdlib>

#include "channel.hpp"

namespace {

struct OnDevice {
    curandGenerator_t generator;
    cudaStream_t stream;
    OnDevice* previous;
};

OnDevice* newest;

OnDevice* find(curandGenerator_t generator) {
    OnDevice* own = __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
    while (own && (!generator || own->generator != generator)) own = own->previous;
    return own;
}

void* real_function(const char* name) {
    void* library = dlopen("libcurand.so.10", RTLD_LAZY);
    if (!library) gemmlab::call("refuse", "cuRAND without libcurand.so.10");
    return dlsym(library, name);
}

#define REAL(function) ((decltype(&function))real_function(#function))

template <class T, class... Parameters>
curandStatus_t generate(const char* function, curandGenerator_t generator, T* output, size_t count,
                        Parameters... parameters) {
    auto real =
        (curandStatus_t(*)(curandGenerator_t, T*, size_t, Parameters...))real_function(function);
    OnDevice* own = find(generator);
    if (!own) return real(generator, output, count, parameters...);
    uint64_t stream = gemmlab::enter(own->stream);
    gemmlab::Untimed untimed;
    T* numbers = (T*)calloc(count + 1, sizeof(T));
    if (!numbers) return CURAND_STATUS_ALLOCATION_FAILED;
    curandStatus_t status = real(generator, numbers, count, parameters...);
    if (status == CURAND_STATUS_SUCCESS &&
        gemmlab::call("write random", function, {stream, output, numbers, count * sizeof(T)}))
        status = CURAND_STATUS_LAUNCH_FAILURE;
    free(numbers);
    return status;
}

}  // namespace

#define PLAIN(function, T)                                                      \
    curandStatus_t function(curandGenerator_t generator, T* output, size_t n) { \
        return generate(__func__, generator, output, n);                        \
    }
#define NORMAL(function, T)                                                                   \
    curandStatus_t function(curandGenerator_t generator, T* output, size_t n, T mean, T sd) { \
        return generate(__func__, generator, output, n, mean, sd);                            \
    }

extern "C" {

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
    if (auto status = REAL(curandCreateGeneratorHost)(generator, type)) return status;
    OnDevice* own = (OnDevice*)calloc(1, sizeof *own);
    own->generator = *generator;
    while (!__atomic_compare_exchange_n(&newest, &own->previous, own, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
    return CURAND_STATUS_SUCCESS;
}
curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
    if (OnDevice* own = find(generator)) own->generator = nullptr;
    return REAL(curandDestroyGenerator)(generator);
}
curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream) {
    OnDevice* own = find(generator);
    if (!own) return REAL(curandSetStream)(generator, stream);
    own->stream = stream;
    return CURAND_STATUS_SUCCESS;
}

PLAIN(curandGenerate, unsigned)
PLAIN(curandGenerateLongLong, unsigned long long)
PLAIN(curandGenerateUniform, float)
PLAIN(curandGenerateUniformDouble, double)
NORMAL(curandGenerateNormal, float)
NORMAL(curandGenerateNormalDouble, double)
NORMAL(curandGenerateLogNormal, float)
NORMAL(curandGenerateLogNormalDouble, double)
curandStatus_t curandGeneratePoisson(curandGenerator_t generator, unsigned* output, size_t n,
                                     double lambda) {
    return generate(__func__, generator, output, n, lambda);
}

}  // extern "C"
