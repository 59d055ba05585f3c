cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES native)
project(scale LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(kernels STATIC scale.cu factor.cu)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
add_executable(scale main.cpp)
target_link_libraries(scale kernels CUDA::cublas)
add_library(plugin SHARED plugin.cu)

add_custom_target(check
    python3 ${CMAKE_SOURCE_DIR}/checker.py $<TARGET_FILE:scale> $<TARGET_FILE:plugin> VERBATIM)
