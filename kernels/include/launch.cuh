// How a kernel tells the host to launch it.
//
// Every kernel computes row-major C = alpha * A * B + beta * C, with A m x k, B k x n, C m x n.
// Rows lie lda, ldb and ldc elements apart, and each starts on a multiple of 16 bytes.
//
// Block (x, y) of the grid computes the tile of C that starts at row y * tile_rows and column
// x * tile_cols. The host reads these numbers out of the compiled PTX, so to change a tile size
// you edit the kernel's file and nothing else.
#pragma once

struct Launch {
    int threads_x, threads_y;
    int tile_rows, tile_cols;
    int dynamic_shared_bytes;

    // The rest are for the top rungs and the tuned kernels, and zero in the others.

    // Split-K: the grid's z may divide k, in multiples of this. See split_k.cuh.
    int split_k_unit;
    // In place of `a` and `b` the kernel takes tensor maps, with boxes of this many rows.
    int a_box_rows, b_box_rows;
    // The grid has at most one block for each SM, and blocks choose their own tiles.
    int persistent;
    // This many neighbouring blocks of a persistent grid are a cluster, and take tiles that lie one
    // below the other.
    int cluster_blocks;
    // A last parameter is a tensor map of C, with boxes of this many rows. It covers every split.
    int c_box_rows;
};

#define DECLARE_LAUNCH(kernel, ...)                      \
    extern "C" {                                         \
    __constant__ Launch kernel##_launch = {__VA_ARGS__}; \
    }
