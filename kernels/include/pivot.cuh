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

    // Stands for no row. It loses to any row, and does not tie with that of another lane.
    __device__ static Candidate none(int lane) {
        return {Real(-1 - lane), -1 - lane};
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

    // True in one lane. The leading 32 bits of the sizes nearly always decide, and from sm_80 on
    // one instruction finds the largest of a warp's integers.
    __device__ bool wins_in_warp() const {
#if __CUDA_ARCH__ >= 800
        const int bits = sizeof(Real) == 8 ? __double2hiint(size) : __float_as_int(size);
        const bool leads = bits == __reduce_max_sync(ALL_LANES, bits);
        const unsigned leaders = __ballot_sync(ALL_LANES, leads);
        if ((leaders & (leaders - 1)) == 0) return leads;
#endif
        return row == best_of_warp().row;
    }
};

// A division takes tens of instructions, so this multiplies by the reciprocal. A tiny pivot is
// scaled first, or its reciprocal would overflow.
class Divisor {
    Real scale, scaled, reciprocal;

   public:
    Divisor() = default;
    __device__ explicit Divisor(Real pivot)
        : scale(fabs(pivot) < Real(0x1p-100) ? 0x1p60 : 1),
          scaled(pivot * scale),
          reciprocal(1 / scaled) {}

    __device__ Real divide(Real value) const {
        return value * reciprocal * scale;
    }

    // Corrects the quotient by its remainder. So x / x is exactly 1, and equal rows cancel.
    __device__ Real divide_closely(Real value) const {
        const Real quotient = value * reciprocal;
        return fma(fma(-quotient, scaled, value), reciprocal, quotient) * scale;
    }
};
