// Earlier names, so that a copy of a rung from the first release still compiles. Nothing in this
// folder uses them. They are macros so that this file depends on no other, and can rename a field.
#pragma once

#define slice_unit split_k_unit
#define Share ThreadMap
#define COPIES_BYPASS_REGISTERS HAS_CP_ASYNC
#define commit_copies cp_async_commit
#define wait_for_copies cp_async_wait
#define copy_box tma_load
#define describe make_smem_descriptor
#define pin fence_accumulators
#define hand_over wgmma_fence
#define commit_products wgmma_commit
#define wait_for_products wgmma_wait
