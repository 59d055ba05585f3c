// What the kernels of solve share: choosing a pivot, and dividing by it.
#pragma once

#include "real.cuh"

// The columns that solve factors at a time: one for each lane of a warp.
constexpr int PANEL = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

// A row that could hold the next pivot. By default it loses to any other.
struct Candidate {
    Real size = -1;
    int row = 0;

    // NaN wins, so that it reaches the solution and is not taken for a singular matrix.
    __device__ static Candidate of(Real value, int row) {
        return {isnan(value) ? Real(INFINITY) : fabs(value), row};
    }

    // In a tie the upper row wins, as in LAPACK.
    __device__ void consider(Candidate other) {
        if (other.size > size || (other.size == size && other.row < row)) *this = other;
    }

    __device__ Candidate best_of_warp() const {
        Candidate best = *this;
#pragma unroll
        for (int apart = 16; apart > 0; apart /= 2)
            best.consider({__shfl_xor_sync(ALL_LANES, best.size, apart),
                           __shfl_xor_sync(ALL_LANES, best.row, apart)});
        return best;
    }
};

// A division takes tens of instructions, so this multiplies by the reciprocal. A tiny pivot is
// scaled first, or its reciprocal would overflow.
class Divisor {
    Real scale, reciprocal;

   public:
    __device__ explicit Divisor(Real pivot)
        : scale(fabs(pivot) < Real(0x1p-100) ? 0x1p60 : 1), reciprocal(1 / (pivot * scale)) {}

    __device__ Real divide(Real value) const {
        return value * reciprocal * scale;
    }
};
