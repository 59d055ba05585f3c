// The asynchronous copies from global to shared memory that 08_double_buffer.cu introduces, for
// elements of 16 or 32 bits.
#pragma once

// Instructions that access only shared memory take a 32-bit address within it.
__device__ inline unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

// How many of the 16 bytes that start at (row, col) lie inside the matrix.
template <typename T>
__device__ inline int bytes_inside(int rows, int cols, int row, int col) {
    constexpr int SIZE = sizeof(T);
    return row < rows ? max(0, min(cols - col, 16 / SIZE)) * SIZE : 0;
}

#if __CUDA_ARCH__ >= 800

constexpr bool HAS_CP_ASYNC = true;

// `cp.async` copies 16 bytes straight to shared memory. It reads `bytes`, and zero-fills the rest.
struct Copy {
    __device__ void start(void* to, const void* from, int bytes) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(bytes)
                     : "memory");
    }
    __device__ void finish(void*) {}
};

// Commits, as one group, the copies that this thread has started since the last call.
__device__ inline void cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Returns when all but the latest PENDING of this thread's groups have arrived.
template <int PENDING>
__device__ inline void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#else

constexpr bool HAS_CP_ASYNC = false;

// Older cards copy through registers. A load stalls only the first instruction that needs its
// result, so the wait is in `finish`.
struct Copy {
    uint4 held = {};
    int valid_bytes;

    __device__ void start(void*, const void* from, int bytes) {
        valid_bytes = bytes;
        if (bytes > 0) held = *static_cast<const uint4*>(from);
    }
    __device__ void finish(void* to) {
        const auto masked = [&](unsigned word, int start) {
            return valid_bytes >= start + 4 ? word : valid_bytes > start ? word & 0xffff : 0;
        };
        *static_cast<uint4*>(to) = {masked(held.x, 0), masked(held.y, 4), masked(held.z, 8),
                                    masked(held.w, 12)};
    }
};

__device__ inline void cp_async_commit() {}

template <int PENDING>
__device__ inline void cp_async_wait() {}

#endif
