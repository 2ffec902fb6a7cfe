/* Compiles the CUDA kernels as C, for the tests to run one thread at a time. */
#include <math.h>

static __thread struct { unsigned x; } gridDim, blockDim, blockIdx, threadIdx;

/* Makes the next kernel call on this thread act as one thread of a grid. */
void become_cuda_thread(unsigned blocks, unsigned threads, unsigned block, unsigned thread) {
    gridDim.x = blocks;
    blockDim.x = threads;
    blockIdx.x = block;
    threadIdx.x = thread;
}

#include "prelude.cuh"

#include "conv2d.cu"
#include "elementwise.cu"
#include "softmax.cu"
