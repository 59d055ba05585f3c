// The earlier name of split_k.cuh, and of what it defines. See compat.cuh.
#pragma once

#include "split_k.cuh"

#define Slice KSplit
#define my_slice split_of_block
#define my_result partial_product
#define narrow_to_slice narrow_to_split
