// Just enough of CUDA to run the product's kernels on a CPU. Blocks run one after another, and a block's
// threads are fibres that take turns at barriers.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <tuple>
#include <vector>

#define __global__
#define __device__
#define __grid_constant__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 { int x, y, z; };
struct float3 { float x, y, z; };
struct uint4 { unsigned x, y, z, w; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }
inline dim3 threadIdx, blockIdx, blockDim, gridDim;
using std::abs, std::max, std::min;

template <typename To, typename From> To same_bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
inline int __float_as_int(float value) { return same_bits<int>(value); }
inline float __int_as_float(int value) { return same_bits<float>(value); }
inline int __float2int_rn(float value) { return lrintf(value); }
inline float __fdividef(float above, float below) { return above / below; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
template <typename T> T atomicMin(T *at, T value) { T old = *at; *at = min(old, value); return old; }
template <typename T> T atomicAdd(T *at, T value) { T old = *at; *at += value; return old; }

namespace emulation {
struct Barrier { int arrived = 0, passes = 0; };
inline ucontext_t scheduler, fibres[1024];
inline char stacks[1024][1 << 16];
inline Barrier block, warps[32];
inline int thread, threads, finished, lanes[1024];
inline bool done[1024], waited;
inline std::function<void()> kernel;

inline void become(int index) {
  thread = index;
  threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
}

inline void wait(Barrier &barrier, int expected) {
  const int passes = barrier.passes;
  waited = true;
  if (++barrier.arrived == expected) barrier = {0, passes + 1};
  while (barrier.passes == passes) swapcontext(&fibres[thread], &scheduler);
}

inline void run_block(bool with_barriers) {
  if (!with_barriers) {
    for (int index = 0; index < threads; index++) become(index), kernel();
    return;
  }
  for (int index = 0; index < threads; index++) {
    if (!fibres[index].uc_link) getcontext(&fibres[index]);
    fibres[index].uc_stack = {stacks[index], 0, sizeof stacks[index]};
    fibres[index].uc_link = &scheduler;
    makecontext(&fibres[index], [] { kernel(), done[thread] = true, finished++; }, 0);
    done[index] = false;
  }
  for (finished = 0; finished < threads;)
    for (int index = 0; index < threads; index++)
      if (!done[index]) become(index), swapcontext(&scheduler, &fibres[index]);
}

template <typename T> T take(const char *packed, size_t &at) {
  T value;
  at = (at + alignof(T) - 1) / alignof(T) * alignof(T);
  memcpy(&value, packed + at, sizeof value);
  at += sizeof value;
  return value;
}

// Returns how many bytes of arguments the kernel takes.
template <typename... Arguments> int launch(void (*function)(Arguments...), const char *packed, const int *shape) {
  size_t at = 0;
  const std::tuple<Arguments...> arguments{take<Arguments>(packed, at)...};
  kernel = [&] { std::apply(function, arguments); };
  gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], shape[5]};
  threads = blockDim.x * blockDim.y * blockDim.z;
  waited = false;
  // The first block shows whether the kernel has barriers; most have none, and need no fibres.
  for (int index = 0; index < gridDim.x * gridDim.y * gridDim.z; index++) {
    blockIdx = {index % gridDim.x, index / gridDim.x % gridDim.y, index / gridDim.x / gridDim.y};
    run_block(index == 0 || waited);
  }
  return at;
}
}  // namespace emulation

inline void __syncthreads() { emulation::wait(emulation::block, emulation::threads); }
inline void __syncwarp() { emulation::wait(emulation::warps[emulation::thread / 32], 32); }

template <typename T> T __shfl_sync(unsigned, T value, int lane) {
  using namespace emulation;
  lanes[thread] = same_bits<int>(value);
  __syncwarp();
  const T theirs = same_bits<T>(lanes[thread / 32 * 32 + (lane & 31)]);
  __syncwarp();
  return theirs;
}

template <typename T> T __shfl_up_sync(unsigned mask, T value, int step) {
  const int lane = emulation::thread % 32;
  return __shfl_sync(mask, value, lane >= step ? lane - step : lane);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, int step) {
  const int lane = emulation::thread % 32;
  return __shfl_sync(mask, value, lane + step < 32 ? lane + step : lane);
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, emulation::thread % 32 ^ bits);
}

inline unsigned __reduce_min_sync(unsigned, unsigned value) {
  using namespace emulation;
  lanes[thread] = value;
  __syncwarp();
  for (int lane = 0; lane < 32; lane++) value = min(value, (unsigned)lanes[thread / 32 * 32 + lane]);
  __syncwarp();
  return value;
}

#define LAUNCHER(name) \
  extern "C" int launch_##name(const char *packed, const int *shape) { return emulation::launch(name, packed, shape); }
