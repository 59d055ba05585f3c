// Seeded numbers that are the same on every machine, and a digest of results.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

// SplitMix64.
inline uint64_t next_random() {
    static uint64_t state = 0;
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

struct Format {
    int exponent_bits, fraction_bits;

    int width() const {
        return 1 + exponent_bits + fraction_bits;
    }
    int bias() const {
        return (1 << exponent_bits - 1) - 1;
    }

    // A random sign and fraction, and an exponent within `spread` of `centre`. It is always finite.
    uint64_t draw(int centre, int spread) const {
        const int stored = bias() + centre - spread + int(next_random() % (2 * spread + 1));
        const uint64_t exponent = stored < 0 ? 0 : stored > 2 * bias() ? 2 * bias() : stored;
        const uint64_t bits = next_random();
        return (bits >> 63 << exponent_bits | exponent) << fraction_bits |
               bits % (1ull << fraction_bits);
    }

    // Zero, the smallest subnormal, one, the largest number, infinity or a NaN, of either sign.
    uint64_t special() const {
        const uint64_t infinity = uint64_t(2 * bias() + 1) << fraction_bits;
        const uint64_t one = uint64_t(bias()) << fraction_bits;
        const uint64_t quiet = 1ull << fraction_bits - 1;
        const uint64_t all[] = {
            0, 1, one, infinity - 1, infinity, infinity | quiet | 5, infinity | quiet / 2};
        const uint64_t bits = next_random();
        return bits >> 63 << width() - 1 | all[bits % 7];
    }
};
constexpr Format F16{5, 10}, BF16{8, 7}, F32{8, 23}, F64{11, 52};

// A copy on the device of `count` elements, each the low `width` bits of what `draw` returns.
template <class Draw>
void* upload(int count, int width, Draw draw) {
    std::vector<uint8_t> bytes;
    for (int i = 0; i < count; ++i) {
        const uint64_t bits = draw();
        for (int shift = 0; shift < width; shift += 8) bytes.push_back(bits >> shift);
    }
    void* device;
    cudaMalloc(&device, bytes.size());
    cudaMemcpy(device, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    return device;
}

// FNV-1a. To show what differs, the bytes are also appended to the file that $DUMP names.
inline unsigned long long digest(const void* device, size_t size) {
    static FILE* dump = getenv("DUMP") ? fopen(getenv("DUMP"), "wb") : nullptr;
    std::vector<uint8_t> bytes(size);
    if (cudaError_t error = cudaMemcpy(bytes.data(), device, size, cudaMemcpyDeviceToHost)) {
        puts(cudaGetErrorName(error)), exit(1);
    }
    if (dump) fwrite(bytes.data(), 1, size, dump);
    uint64_t hash = 0xcbf29ce484222325;
    for (uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
    return hash;
}
