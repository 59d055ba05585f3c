// Forward substitution in a small triangle, for solve_triangle.cu and solve_vector.cu.
#pragma once

#include "pivot.cuh"

// Half of a square matrix. With `unit` its diagonal counts as ones.
struct Triangle {
    const Real* matrix;
    // The distances between rows and between columns. Exchanging them transposes the matrix.
    int row_step, col_step;
    int size, upper, unit;

    // An upper triangle is a lower one read backwards, so the kernels only know lower ones.
    __device__ int index(int i) const {
        return upper ? size - 1 - i : i;
    }

    __device__ Real at(int i, int j) const {
        return matrix[offset(index(i), 0, row_step) + offset(index(j), 0, col_step)];
    }
};

// GROUP neighbouring lanes solve one right-hand side of SIDE rows. Each has every GROUP-th row.
constexpr int SIDE = 64, GROUP = 8, OWN = SIDE / GROUP;

// A square on a triangle's diagonal, in shared memory.
struct DiagonalTile {
    // The padding puts a group's rows in different banks.
    Real below[SIDE][SIDE + 1];
    Divisor divisors[SIDE];

    template <int THREADS>
    __device__ void load(const Triangle& t, int first) {
        // Past the end it reads the last row or column again. With no branches, the loads overlap.
        const auto at = [&](int i, int j) {
            return t.at(min(first + i, t.size - 1), min(first + j, t.size - 1));
        };
        const int j = threadIdx.x % SIDE;
        const Real diagonal = t.unit || first + j >= t.size ? 1 : at(j, j);
#pragma unroll
        for (int i0 = 0; i0 < SIDE; i0 += THREADS / SIDE) {
            const int i = i0 + threadIdx.x / SIDE;
            below[i][j] = at(i, j);
        }
        if (threadIdx.x < SIDE) divisors[j] = Divisor(diagonal);
    }

    // A whole warp calls this. Only the first `rows` count.
    __device__ void solve(Real (&x)[OWN], int rows) const {
        const int member = threadIdx.x % GROUP;
#pragma unroll
        for (int r = 0; r < OWN; ++r) {
            if (r * GROUP >= rows) break;
            const Divisor divisor = divisors[r * GROUP + member];
#pragma unroll
            for (int owner = 0; owner < GROUP; ++owner) {
                const Real known = __shfl_sync(ALL_LANES, divisor.divide(x[r]), owner, GROUP);
#pragma unroll
                for (int s = r; s < OWN; ++s) {
                    const Real factor = below[s * GROUP + member][r * GROUP + owner];
                    if (s > r || member > owner) x[s] -= factor * known;
                }
            }
            x[r] = divisor.divide_closely(x[r]);
        }
    }
};
