// The epilogue of every tuned kernel: C = activation(alpha * sums + beta * C + bias), in C's type.
#pragma once

#include "narrow.cuh"
#include "schedule.cuh"

// The sums of N neighbours in a row of C, and where the first is within its tile.
template <int N>
struct alignas(N * sizeof(Real)) Run {
    Real at[N];

    // Adds `count` aligned runs that lie `stride` apart, in order, with several loads in flight.
    __device__ static Run sum(const Real* first, size_t stride, int count) {
        constexpr int IN_FLIGHT = 8;
        Run total = {};
        for (; count > 0; count -= IN_FLIGHT, first += IN_FLIGHT * stride) {
            Run few[IN_FLIGHT] = {};
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) {
                if (i < count) few[i] = *reinterpret_cast<const Run*>(first + i * stride);
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT * N; ++i) total.at[i % N] += few[i / N].at[i % N];
        }
        return total;
    }
};
struct Place {
    int y, x;
};

__device__ inline Real activate(Real x, Activation activation) {
    if (activation == Activation::GELU)
        return Real(0.5) * x * erfc(x * Real(-0.70710678118654752440));
    if (activation == Activation::TANH) return tanh(x);
#ifdef INPUT_F64
    return 1 / (1 + exp(-x));
#else
    // An exact division is a call, and a call would make ptxas serialise `wgmma`.
    return __fdividef(1, 1 + expf(-x));
#endif
}

// One tile of C.
class Output {
   public:
    __device__ Output(int m, int n, Real alpha, Real beta, Real* c, int ldc, const Extras& extras,
                      Origin origin)
        : rows(m - origin.row0),
          cols(n - origin.col0),
          ld(ldc),
          alpha(alpha),
          beta(beta),
          bias(extras.bias),
          bias_row_stride(extras.bias_row_stride),
          bias_col_stride(extras.bias_col_stride),
          type(extras.c_type),
          activation(extras.activation) {
        const size_t skipped = origin.product * extras.c_stride;
        start = reinterpret_cast<char*>(c) +
                (skipped + offset(origin.row0, origin.col0, ldc)) * element_bytes();
        if (bias) bias = bias_at(origin.row0, origin.col0);
        is_aligned = has_aligned_rows(c, ldc, extras);
    }

    // Where the sums of `work` go: to C, or as they are to a partial product or a partial tile.
    template <int BLOCK_N>
    __device__ static Output of(const Work& work, int m, int n, Real alpha, Real beta, Real* c,
                                int ldc, const Extras& extras) {
        Output out(m, n, alpha, beta, partial_product(c, extras.products() * m, ldc), ldc, extras,
                   work);
        if (work.partial) {
            out.start = reinterpret_cast<char*>(work.partial);
            out.ld = BLOCK_N, out.is_aligned = true, out.type = CType::ACCUMULATOR;
            out.alpha = 1, out.beta = 0, out.bias = nullptr, out.activation = Activation::NONE;
        }
        return out;
    }

    __device__ static bool has_aligned_rows(const Real* c, int ldc, const Extras& extras) {
        const size_t bytes = extras.c_type == CType::ACCUMULATOR ? sizeof(Real) : 2;
        return (reinterpret_cast<size_t>(c) | (ldc | extras.c_stride) * bytes) % 16 == 0;
    }

    // Whether the result is just alpha * sums, and fills whole aligned pieces of `bytes`.
    __device__ bool is_simple(int tile_cols, int bytes) const {
        return beta == 0 && !bias && activation == Activation::NONE && is_aligned &&
               (cols >= tile_cols || cols * element_bytes() % bytes == 0);
    }

    // Stores a thread's COUNT runs, of which the i-th is `sums(i)` and belongs at `place(i)`.
    template <int TILE_COLS, int COUNT, typename Sums, typename Places>
    __device__ void store(Sums sums, Places place) const {
        using Values = decltype(sums(0));
        if (type == CType::ACCUMULATOR && is_simple(TILE_COLS, sizeof(Values))) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) {
                Values values = sums(i);
                for (Real& value : values.at) value *= alpha;
                if (is_inside(place(i))) *static_cast<Values*>(address(place(i))) = values;
            }
            return;
        }
        // The general case is long, so a loop runs one copy of it on a few runs at a time.
        constexpr int MOST =
                          (COUNT * sizeof(Values) > 256 ? 16 : 8) * sizeof(Real) / sizeof(Values),
                      FEW = COUNT < MOST ? COUNT : MOST;
        static_assert(COUNT % FEW == 0, "each pass takes equally many runs");
#pragma unroll 1
        for (int first = 0; first < COUNT; first += FEW) {
            // An array stays in registers only if every index is a constant.
            Values few[FEW];
#pragma unroll
            for (int i = 0; i < COUNT; ++i) {
                if (i < FEW || i / FEW * FEW == first) few[i % FEW] = sums(i);
            }
            finish(few, [&](int i) { return place(first + i); });
        }
    }

    // Stores one run, at the origin. Its part past the last column may be undefined.
    template <int N>
    __device__ void store(Run<N> sums) const {
#pragma unroll
        for (int e = 1; e < N; ++e) sums.at[e] = e < cols ? sums.at[e] : 0;
        store<N, 1>([&](int) { return sums; }, [](int) { return Place{}; });
    }

   private:
    char* start;
    int rows, cols, ld;
    Real alpha, beta;
    const Real* bias;
    int bias_row_stride, bias_col_stride;
    bool is_aligned;
    CType type;
    Activation activation;

    __device__ bool is_narrow() const {
        return sizeof(Real) == 4 && type != CType::ACCUMULATOR;
    }
    __device__ int element_bytes() const {
        return is_narrow() ? 2 : sizeof(Real);
    }
    __device__ bool is_inside(Place place, int e = 0) const {
        return place.y < rows && place.x + e < cols;
    }
    __device__ const Real* bias_at(int y, int x) const {
        return bias +
               (bias_row_stride ? offset(y, 0, bias_row_stride) : offset(x, 0, bias_col_stride));
    }
    __device__ void* address(Place place) const {
        return start + offset(place.y, place.x, ld) * element_bytes();
    }

    template <int N, int FEW, typename Places>
    __device__ void finish(Run<N> (&runs)[FEW], Places place) const {
        // The compiler cannot move a load above a store to C. So all the loads come first, and
        // their latencies overlap. That matters where k is short, as in the updates of LU.
        Run<N> added[FEW] = {};
        if (beta != 0) {
#pragma unroll
            for (int i = 0; i < FEW; ++i) load(added[i], place(i));
#pragma unroll
            for (int i = 0; i < FEW * N; ++i) added[i / N].at[i % N] *= beta;
        }
        if (bias) {
#pragma unroll
            for (int i = 0; i < FEW * N; ++i) {
                const auto [y, x] = place(i / N);
                added[i / N].at[i % N] += *bias_at(min(y, rows - 1), min(x + i % N, cols - 1));
            }
        }
#pragma unroll
        for (int i = 0; i < FEW * N; ++i) {
            Real& value = runs[i / N].at[i % N];
            value = fma(alpha, value, added[i / N].at[i % N]);
            value = activation == Activation::RELU && value < 0 ? 0 : value;
        }
        if (activation > Activation::RELU) {
            // Each pass activates the first run and moves it to the end.
#pragma unroll 1
            for (int pass = 0; pass < FEW; ++pass) {
                Run<N> first = runs[0];
#pragma unroll
                for (int e = 0; e < N; ++e) first.at[e] = activate(first.at[e], activation);
#pragma unroll
                for (int i = 0; i < FEW; ++i) runs[i] = i + 1 < FEW ? runs[i + 1] : first;
            }
        }
#pragma unroll
        for (int i = 0; i < FEW; ++i) write(runs[i], place(i));
    }

    template <int N>
    __device__ void load(Run<N>& run, Place place) const {
        if (!is_narrow() && is_aligned && is_inside(place, N - 1)) {
            run = *static_cast<const Run<N>*>(address(place));
            return;
        }
#pragma unroll
        for (int e = 0; e < N; ++e) {
            if (!is_inside(place, e)) return;
            run.at[e] = is_narrow() ? widen(static_cast<const Narrow*>(address(place))[e],
                                            type == CType::BF16)
                                    : static_cast<const Real*>(address(place))[e];
        }
    }

    template <int N>
    __device__ void write(const Run<N>& run, Place place) const {
        if (!is_narrow()) return write_elements(run, place);
        struct alignas(2 * N) {
            Narrow at[N];
        } rounded;
#pragma unroll
        for (int e = 0; e < N; ++e) rounded.at[e] = narrow(run.at[e], type == CType::BF16);
        write_elements(rounded, place);
    }

    template <typename Values>
    __device__ void write_elements(const Values& values, Place place) const {
        constexpr int N = sizeof(values) / sizeof(values.at[0]);
        Values& to = *static_cast<Values*>(address(place));
        if (is_aligned && is_inside(place, N - 1)) {
            to = values;
            return;
        }
        // Through a plain pointer, which promises no alignment.
        auto* elements = static_cast<decltype(&to.at[0])>(address(place));
#pragma unroll
        for (int e = 0; e < N; ++e) {
            if (is_inside(place, e)) elements[e] = values.at[e];
        }
    }
};

// Stores ROWS rows of FRAGMENTS accumulator fragments of 16 x 8, which start at (y, x) of the tile.
template <int TILE_COLS, int ROWS, int FRAGMENTS>
__device__ inline void store_fragments(const Output& out, int y, int x,
                                       const Real (&acc)[ROWS][FRAGMENTS][4]) {
    const int lane = opaque(threadIdx.x) % 32;
    y = opaque(y), x = opaque(x);
    out.store<TILE_COLS, 2 * ROWS * FRAGMENTS>(
        [&](int i) {
            const Real* pair = &acc[i / FRAGMENTS / 2][i % FRAGMENTS][i / FRAGMENTS % 2 * 2];
            return Run<2>{pair[0], pair[1]};
        },
        [&](int i) {
            return Place{y + i / FRAGMENTS * 8 + lane / 4, x + i % FRAGMENTS * 8 + lane % 4 * 2};
        });
}
