# As a course writes one: nvcc and g++ mixed, no PTX asked for, and a toolkit path that may not exist.
NVCCFLAGS = -O3 -gencode arch=compute_70,code=sm_70

check: scale libplugin.so
	python3 checker.py ./scale ./libplugin.so

scale: main.o link.o libkernels.a
	g++ -o $@ $^ -L/usr/local/cuda/lib64 -lcudart -lcublas
main.o: main.cpp
	g++ -O3 -I/usr/local/cuda/include -c $<
%.o: %.cu
	nvcc $(NVCCFLAGS) -dc $<
link.o: scale.o factor.o
	nvcc $(NVCCFLAGS) -dlink -o $@ $^
libkernels.a: scale.o factor.o
	ar rcs $@ $^
libplugin.so: plugin.cu
	$(CUDA_HOME)/bin/nvcc -arch=native -shared -Xcompiler -fPIC -o $@ $<
