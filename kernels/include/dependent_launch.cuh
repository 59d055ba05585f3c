// Programmatic dependent launch, from Hopper on: a kernel starts while the one before it in the
// stream still runs, which hides the latency of its launch. The host allows that for any kernel
// whose PTX has the wait below.
#pragma once

// Every thread must call this before it first accesses global memory, or returns. It waits until
// the previous kernel has finished, and lets the next one start as far as its own wait.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
