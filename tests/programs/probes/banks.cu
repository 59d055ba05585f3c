// One warp loads from shared memory and stores to it, once for each launch, in many patterns.
#include "seeded.cuh"

constexpr int IDLE = -1, SHARED_BYTES = 16384;

// The element that each lane accesses.
struct Pattern {
    int element[32];
};

template <class T>
__global__ void access(const __grid_constant__ Pattern loads,
                       const __grid_constant__ Pattern stores) {
    __shared__ T tiles[2][SHARED_BYTES / sizeof(T)];
    const unsigned from = __cvta_generic_to_shared(tiles[0] + loads.element[threadIdx.x]);
    const unsigned to = __cvta_generic_to_shared(tiles[1] + stores.element[threadIdx.x]);
#define LOAD_AND_STORE(type, registers)                                     \
    asm volatile(                                                           \
        "{ .reg .b32 a, b, c, d; .reg .pred p, q;"                          \
        "mov.b32 a, 0; mov.b32 b, 0; mov.b32 c, 0; mov.b32 d, 0;"           \
        "setp.ge.s32 p, %2, 0; setp.ge.s32 q, %3, 0;"                       \
        "@q st.volatile.shared" type " [%1], " registers                    \
        ";"                                                                 \
        "@p ld.volatile.shared" type " " registers ", [%0]; }" ::"r"(from), \
        "r"(to), "r"(loads.element[threadIdx.x]), "r"(stores.element[threadIdx.x]))
    if constexpr (sizeof(T) == 2) LOAD_AND_STORE(".u16", "a");
    if constexpr (sizeof(T) == 4) LOAD_AND_STORE(".b32", "a");
    if constexpr (sizeof(T) == 8) LOAD_AND_STORE(".v2.b32", "{a, b}");
    if constexpr (sizeof(T) == 16) LOAD_AND_STORE(".v4.b32", "{a, b, c, d}");
}

template <class T, class Element>
void launch(const char* name, Element element_of) {
    Pattern pattern;
    printf("%zu,%s,", sizeof(T), name);
    for (int lane = 0; lane < 32; ++lane) printf(" %d", pattern.element[lane] = element_of(lane));
    puts("");
    access<T><<<1, 32>>>(pattern, pattern);
}
#define LANES(element) launch<T>(#element, [&](int i) { return int(element); })

template <class T>
void narrow() {
    LANES(i);
    LANES(0);
    LANES(i * 2);
    LANES(i * 32);
    LANES(i * 33);
    LANES(i / 2 * 64);
    LANES(i % 2 * 64 + i / 2);
    LANES(next_random() % 256);
}

template <class T>
void wide() {
    LANES(i);
    LANES(0);
    LANES(i / 2);
    LANES(i / 4);
    LANES(i / 8);
    LANES(i / 16);
    LANES(i % 2);
    LANES(i % 4);
    LANES(i % 8);
    LANES(i % 16);
    LANES(i / 4 * 2 + i % 2);
    LANES(i / 8 * 4 + i % 4);
    LANES(i / 16 * 8 + i % 8);
    LANES(i * 2);
    LANES(i * 16);
    LANES(i * 17);
    LANES(i / 2 * 2);
    LANES(i / 2 * 16);
    LANES(i / 4 * 16);
    LANES(i / 8 * 16);
    LANES(i / 16 * 16);
    LANES(i % 2 * 16);
    LANES(i % 4 * 16);
    LANES(i % 8 * 4 + i / 8);
    LANES(i % 16 * 2 + i / 16);
    LANES((i + 1) / 2);
    LANES(i / 3);
    LANES((i ^ i / 2) % 2 + i / 4 * 2);
    LANES(i < 16 ? i / 2 : i / 4 * 2 + i % 2);
    LANES(i < 16 ? i / 2 : i);
    LANES(i < 31 ? i / 2 : 16);
    LANES(i < 16 ? i / 2 * 16 : i / 2);
    LANES(i < 8 ? i * 16 : i);
    LANES(i < 1 ? i : IDLE);
    LANES(i < 8 ? i : IDLE);
    LANES(i < 16 ? i : IDLE);
    LANES(i < 16 ? 0 : IDLE);
    LANES(i < 24 ? i : IDLE);
    LANES(i < 16 ? IDLE : i);
    LANES(i % 2 ? IDLE : i / 2);
    LANES(i % 2 ? IDLE : i);
    LANES(i % 8 ? IDLE : i / 8);
    LANES(i % 16 ? IDLE : i / 16);
    LANES(i % 16 < 8 ? i : IDLE);
    LANES(i % 16 < 4 ? i / 16 * 4 + i % 4 : IDLE);
    LANES(i < 2 ? i * 16 : IDLE);
    LANES(i < 4 ? i * 16 : IDLE);
    LANES(i < 8 ? i * 16 : IDLE);
    for (int round = 0; round < 4; ++round) {
        int drawn[32];
        for (int& element : drawn) element = next_random() % (8 << round);
        LANES(drawn[i]);
        LANES(drawn[i / 2]);
        LANES(drawn[i & ~2]);
        LANES(drawn[i] % 3 ? IDLE : drawn[i]);
    }
}

int main() {
    wide<uint4>();
    wide<uint2>();
    narrow<unsigned>();
    narrow<unsigned short>();
    return cudaDeviceSynchronize();
}
