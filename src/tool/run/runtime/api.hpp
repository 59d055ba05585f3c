// The toolkit's own header declares the CUDA runtime's functions, so the compiler checks each
// signature.
#pragma once

#include <cuda_runtime_api.h>

#include "channel.hpp"

inline cudaError_t record(int code) {
    return (cudaError_t)gemmlab::remember_error(code);
}

#define SERVE(operation, ...) record(gemmlab::call(operation, __func__, {__VA_ARGS__}))
