// What a tuned kernel does beyond a rung's contract. It declares its `Abilities`, and takes
// `Extras` as its last parameter. With all of that zero, it computes just what a rung does.
//
// src/types/extras.rs has the same two structs.
#pragma once

#include "real.cuh"

// Whether A and B are stored transposed, as bits of a mask.
constexpr int layout_bit(bool a_transposed, bool b_transposed) {
    return 1 << (2 * a_transposed + b_transposed);
}
constexpr int EVERY_LAYOUT = 15;

struct Abilities {
    // The host repacks an operand that the kernel cannot read where it lies.
    int layouts;
    // Whether the rows of A, and of B, may start anywhere. Those of C always may.
    int unaligned_a, unaligned_b;
    // For Stream-K: the blocks that an SM holds, or zero if there is no Stream-K, and the GROUP_M
    // of the order of tiles.
    int stream_k_blocks, group_m;
};

#define DECLARE_ABILITIES(kernel, ...)                         \
    extern "C" {                                               \
    __constant__ Abilities kernel##_abilities = {__VA_ARGS__}; \
    }

enum class CType { ACCUMULATOR, F16, BF16 };
enum class Activation { NONE, RELU, GELU, SIGMOID, TANH };

struct LineScale;

struct Extras {
    // The elements from one matrix of a batch to the next.
    long long a_stride, b_stride, c_stride;
    // One value for each column of C, or for each row: one of its strides is zero.
    const Real* bias;
    // Stream-K's partial tiles. See schedule.cuh.
    Real* partials;
    // If this is set, the launch does nothing unless it points to `runs_if`.
    const int* condition;
    // For emulated f32. See emulation.cuh.
    const LineScale *a_scales, *b_scales;
    int* rejected;

    // The products of the batch after the first.
    int more_products;
    int a_transposed, b_transposed;
    CType c_type;
    int bias_row_stride, bias_col_stride;
    Activation activation;
    // Stream-K: this many blocks, or clusters, share the work of this many tiles.
    int sharers, shared_tiles;
    int runs_if;

    __device__ int products() const {
        return more_products + 1;
    }

    __device__ bool is_skipped() const {
        return condition && *condition != runs_if;
    }
};
