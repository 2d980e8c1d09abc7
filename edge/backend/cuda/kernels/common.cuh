// The arguments that every kernel takes, as arguments.py packs them.
#pragma once

#define KERNEL extern "C" __global__ void

__device__ inline int clamp(int value, int low, int high) { return min(max(value, low), high); }

__device__ inline unsigned least_in_warp(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  for (int bit = 1; bit < 32; bit *= 2) value = min(value, __shfl_xor_sync(~0u, value, bit));
  return value;
#else
  return __reduce_min_sync(~0u, value);
#endif
}

// A contiguous buffer. `depth` is the product of all dimensions before the last two.
template <typename T>
struct Tensor {
  T *data;
  int depth, height, width;
  int bytes;  // of one element

  __device__ T *row(int z, int y) const { return data + ((size_t)z * height + y) * width; }
  __device__ T &operator()(int z, int y, int x) const { return row(z, y)[x]; }
  __device__ T clamped(int z, int y, int x) const { return row(z, clamp(y, 0, height - 1))[clamp(x, 0, width - 1)]; }
};
typedef Tensor<float> Planes;

// A filter or a small matrix.
struct Floats {
  int count;
  float at[MAX_FLOATS];
};

// Unless its header says otherwise, a thread owns element (z, y, x) of the buffer that sets the grid.
struct Place {
  int x, y, z;

  __device__ Place()
      : x(blockIdx.x * blockDim.x + threadIdx.x), y(blockIdx.y * blockDim.y + threadIdx.y), z(blockIdx.z) {}
};
