// The arguments that every kernel takes, as arguments.py packs them.
#pragma once

#define KERNEL extern "C" __global__ void

__device__ inline int clamp(int value, int low, int high) { return min(max(value, low), high); }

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
