// A stack of matrices with any strides, in f16, bf16, f32 or f64: what an array or a tensor can be.
#pragma once

#include "narrow.cuh"
#include "real.cuh"

struct StridedMatrix {
    char* start;
    // In bytes. They may be negative, or zero.
    long long row_stride, col_stride;
    int element_bytes, is_bf16;

    __device__ Real load(int row, int col) const {
        const void* from = start + row * row_stride + col * col_stride;
        if (element_bytes == 8) return *static_cast<const double*>(from);
        if (element_bytes == 4) return *static_cast<const float*>(from);
        return widen(*static_cast<const Narrow*>(from), is_bf16);
    }

    __device__ void store(int row, int col, Real value) const {
        void* to = start + row * row_stride + col * col_stride;
        if (element_bytes == 8)
            *static_cast<double*>(to) = value;
        else if (element_bytes == 4)
            *static_cast<float*>(to) = value;
        else
            *static_cast<Narrow*>(to) = narrow(value, is_bf16);
    }
};

// As src/linalg/stack.rs writes it. Pass it as `__grid_constant__`, or each thread gets a copy.
struct Stack {
    StridedMatrix first;
    // The axes before those of a matrix, innermost first.
    struct {
        long long size, stride;
    } axes[30];

    __device__ StridedMatrix operator[](unsigned index) const {
        StridedMatrix matrix = first;
        for (int axis = 0; index > 0; ++axis) {
            const unsigned size = axes[axis].size;
            matrix.start += index % size * axes[axis].stride;
            index /= size;
        }
        return matrix;
    }
};
