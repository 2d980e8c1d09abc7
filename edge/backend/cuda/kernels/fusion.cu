#include "common.cuh"

__device__ inline float mix(float first, float second, float share) { return first + share * (second - first); }

__device__ inline float along(const float *line, int width, float x) {
  x = fminf(fmaxf(x, 0), width - 1);
  return mix(line[(int)x], line[min((int)x + 1, width - 1)], x - (int)x);
}

__device__ inline float bilinear(Planes planes, int plane, float y, float x) {
  y = fminf(fmaxf(y, 0), planes.height - 1);
  const float upper = along(planes.row(plane, y), planes.width, x);
  return mix(upper, along(planes.row(plane, min((int)y + 1, planes.height - 1)), planes.width, x), y - (int)y);
}

// A thread owns one pixel of one view, in all of its planes.
KERNEL warp(Planes planes, Planes meshes, Planes views) {
  const Place at;
  if (at.x >= views.width || at.y >= views.height) return;
  const float column = at.x * ((meshes.width - 1.f) / max(views.width - 1, 1));
  const float row = at.y * ((meshes.height - 1.f) / max(views.height - 1, 1));
  const float x = bilinear(meshes, 2 * at.z, row, column), y = bilinear(meshes, 2 * at.z + 1, row, column);
  const int channels = views.depth / 2;
  for (int plane = at.z * channels; plane < (at.z + 1) * channels; plane++) views(plane, at.y, at.x) = bilinear(planes, plane, y, x);
}

// For a block of 1024 threads. Every thread gets the sum.
__device__ inline float sum_of_block(float value) {
  __shared__ float warps[32];
  for (int bits = 16; bits; bits /= 2) value += __shfl_xor_sync(~0u, value, bits);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0;
  for (int warp = 0; warp < 32; warp++) value += warps[warp];
  return value;
}

// A block owns a plane, and a thread a few of the samples. Each block works out the gain from brightness itself.
KERNEL __launch_bounds__(1024) compare_exposure(Planes views, Planes disparity, Tensor<unsigned char> trusted, Planes exposure) {
  const int HELD = EXPOSURE_GRID * EXPOSURE_GRID / 1024, channels = views.depth / 2;
  const int rows = min(views.height, EXPOSURE_GRID), columns = min(views.width, EXPOSURE_GRID);
  float lefts[2][HELD], rights[2][HELD], used[HELD];  // of the brightness, then of this block's plane
  for (int held = 0; held < HELD; held++) {
    const int row = (held * 1024 + threadIdx.x) / EXPOSURE_GRID, column = threadIdx.x % EXPOSURE_GRID;
    const int y = min(row, rows - 1) * views.height / rows, x = min(column, columns - 1) * views.width / columns;
    used[held] = row < rows && column < columns && trusted(0, y, x);
    for (int own = 0; own < 2; own++) {
      lefts[own][held] = views(own * blockIdx.x, y, x);
      rights[own][held] = along(views.row(channels + own * blockIdx.x, y), views.width, x - disparity(0, y, x));
    }
  }
  const auto sum = [&](auto term) {
    float total = 0;
    for (int held = 0; held < HELD; held++) total += used[held] * term(held);
    return sum_of_block(total);
  };
  const float count = fmaxf(sum([](int) { return 1.f; }), 1);
  float left[2], right[2];
  for (int own = 0; own < 2; own++) {
    left[own] = sum([&](int held) { return lefts[own][held]; }) / count;
    right[own] = sum([&](int held) { return rights[own][held]; }) / count;
  }
  const float steady = 1e-3f * count * fabsf(left[0]) + (float)TINY;
  const float left_spread = sum([&](int held) { return fabsf(lefts[0][held] - left[0]); });
  const float right_spread = sum([&](int held) { return fabsf(rights[0][held] - right[0]); });
  const float gain = fminf(fmaxf((left_spread + steady) / (right_spread + steady), 0.25f), 4);
  const float rest = sum([&](int held) { return fabsf(lefts[1][held] - left[1] - gain * (rights[1][held] - right[1])); });
  if (threadIdx.x == 0) {
    float *result = exposure.row(0, blockIdx.x);
    result[0] = gain, result[1] = left[1] - gain * right[1], result[2] = rest / count;
  }
}

KERNEL align(Planes views, Planes disparity, Planes exposure, Planes aligned) {
  const Place at;
  if (at.x >= aligned.width || at.y >= aligned.height) return;
  const float moved = along(views.row(aligned.depth + at.z, at.y), views.width, at.x - disparity(0, at.y, at.x));
  aligned(at.z, at.y, at.x) = exposure(0, at.z, 0) * moved + exposure(0, at.z, 1);
}

// A thread owns one pixel, in all planes of both views.
KERNEL keep_agreeing(Planes views, Planes aligned, Tensor<unsigned char> trusted, Planes exposure, Planes pair) {
  const Place at;
  if (at.x >= aligned.width || at.y >= aligned.height) return;
  float limit = TINY, misses = 0;
  for (int plane = 0; plane < aligned.depth; plane++) {
    limit += 9 * (float)AGREEMENT * exposure(0, plane, 2);
    for (int y = at.y - 1; y <= at.y + 1; y++)
      for (int x = at.x - 1; x <= at.x + 1; x++) misses += fabsf(aligned.clamped(plane, y, x) - views.clamped(plane, y, x));
  }
  const float share = fminf(fmaxf(2 - misses / limit, 0), trusted(0, at.y, at.x));
  for (int plane = 0; plane < aligned.depth; plane++) {
    const float left = pair(plane, at.y, at.x) = views(plane, at.y, at.x);
    pair(aligned.depth + plane, at.y, at.x) = mix(left, aligned(plane, at.y, at.x), share);
  }
}

// Borders are those of OpenCV's pyrDown and pyrUp.
__device__ inline int mirror(int index, int length) {
  while (length > 1 && (index < 0 || index >= length)) index = index < 0 ? -index : 2 * length - 2 - index;
  return length > 1 ? index : 0;
}

KERNEL reduce(Planes planes, Planes half) {
  const Place at;
  if (at.x >= half.width || at.y >= half.height) return;
  const float taps[5] = {1, 4, 6, 4, 1};
  int xs[5];
  for (int tap = 0; tap < 5; tap++) xs[tap] = mirror(2 * at.x + tap - 2, planes.width);
  float total = 0;
  for (int row = 0; row < 5; row++) {
    const float *line = planes.row(at.z, mirror(2 * at.y + row - 2, planes.height));
    for (int tap = 0; tap < 5; tap++) total += taps[row] * taps[tap] * line[xs[tap]];
  }
  half(at.z, at.y, at.x) = total / 256;
}

KERNEL add_expanded(Planes half, float sign, Planes planes) {
  const Place at;
  if (at.x >= planes.width || at.y >= planes.height) return;
  const auto tap = [](int place, int step) { return place % 2 ? (step < 0 ? 0 : 4) : (step ? 1 : 6); };
  float total = 0;
  for (int down = -1; down <= 1; down++)
    for (int across = -1; across <= 1; across++)
      total += tap(at.y, down) * tap(at.x, across) * half.clamped(at.z, abs(at.y / 2 + down), abs(at.x / 2 + across));
  planes(at.z, at.y, at.x) += sign * total / 64;
}

// A thread owns one pixel, in all of its planes.
KERNEL blend(Planes pair, int top, Planes fused, Planes weights) {
  const Place at;
  if (at.x >= fused.width || at.y >= fused.height) return;
  float activity[2] = {};
  for (int view = 0; view < 2; view++)
    for (int place = 0; place < 9; place++) {
      const int plane = view * fused.depth;
      const int y = clamp(at.y + place / 3 - 1, 0, pair.height - 1), x = clamp(at.x + place % 3 - 1, 0, pair.width - 1);
      const float value = pair(plane, y, x);
      activity[view] += top ? hypotf(pair.clamped(plane, y, x + 1) - value, pair.clamped(plane, y + 1, x) - value) : value * value;
    }
  const float share = (activity[0] + (float)TINY) / (activity[0] + activity[1] + 2 * (float)TINY);
  const float weight = weights(0, at.y, at.x) = fminf(fmaxf(share, MIN_WEIGHT), MAX_WEIGHT);
  for (int plane = 0; plane < fused.depth; plane++)
    fused(plane, at.y, at.x) = mix(pair(fused.depth + plane, at.y, at.x), pair(plane, at.y, at.x), weight);
}
