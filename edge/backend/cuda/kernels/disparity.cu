#include "common.cuh"

typedef Tensor<unsigned> Words;
typedef Tensor<unsigned char> Bytes;  // as a volume, its depth, height and width are rows, columns and levels

KERNEL describe(Planes views, Planes exposure, Words colours) {
  const Place at;
  if (at.x >= colours.width || at.y >= colours.height) return;
  const int channels = views.depth / 2;
  unsigned packed = 0;
  for (int plane = 0; plane < channels; plane++) {
    float total = 0;
    for (int down = -1; down <= 1; down++)
      for (int across = -1; across <= 1; across++)
        total += (2 - abs(down)) * (2 - abs(across)) * views.clamped(at.z * channels + plane, at.y + down, at.x + across);
    const float scale = (plane ? 1 : FINE) / sqrtf(channels);
    const float gain = scale / 16 * (at.z ? exposure(0, plane, 0) : 1);
    const float offset = scale * (at.z ? exposure(0, plane, 1) : 0) + (plane ? 128.5f : 0.5f);
    packed |= (unsigned)fminf(fmaxf(total * gain + offset, 0), plane ? 255 : 65535) << (plane ? 8 + 8 * plane : 0);
  }
  colours(at.z, at.y, at.x) = packed;
}

KERNEL census(Words colours, Words codes) {
  const Place at;
  if (at.x >= codes.width || at.y >= codes.height) return;
  const unsigned middle = colours(at.z, at.y, at.x) & 65535;
  unsigned code = 0;
#pragma unroll
  for (int place = 1; place < 34; place++)
    if (place != 17) code = code << 1 | (colours.clamped(at.z, at.y + place / 7 - 2, at.x + place % 7 - 3) & 65535) > middle;
  codes(at.z, at.y, at.x) = code;
}

// A thread owns one cell: x is the level, y the column, z the row.
KERNEL costs(Words colours, Words codes, int lowest, Bytes volume) {
  const Place at;
  if (at.y >= volume.height) return;
  const int x = at.y - lowest - at.x;
  int cost = OUTSIDE;
  if (x >= 0 && x < volume.height) {
    const unsigned left = colours(0, at.z, at.y), right = colours(1, at.z, x);
    const int apart = abs(min((int)(left & 65535) / FINE, 255) - min((int)(right & 65535) / FINE, 255)) +
                      abs((int)(left >> 16 & 255) - (int)(right >> 16 & 255)) + abs((int)(left >> 24) - (int)(right >> 24));
    cost = __popc(codes(0, at.z, at.y) ^ codes(1, at.z, x)) + min(apart, COLOUR_CAP);
  }
  volume(at.z, at.y, at.x) = cost;
}

template <int HELD>
struct __align__(HELD) Levels {
  unsigned char at[HELD];
};

// Each step waits for the last, so costs are fetched AHEAD steps at a time and memory is waited for once.
template <int HELD>
__device__ void follow(const unsigned char *first, unsigned char *target, long long stride, int steps) {
  const int AHEAD = 16, lane = threadIdx.x;
  int ends[HELD] = {};
  for (int start = 0; start < steps; start += AHEAD) {
    Levels<HELD> fetched[AHEAD];
#pragma unroll
    for (int step = 0; step < AHEAD; step++) fetched[step] = ((const Levels<HELD> *)(first + min(start + step, steps - 1) * stride))[lane];
#pragma unroll
    for (int step = 0; step < AHEAD; step++) {
      const int below = __shfl_up_sync(~0u, ends[HELD - 1], 1), above = __shfl_down_sync(~0u, ends[0], 1);
      Levels<HELD> totals;
      int least = 255;
      for (int held = 0; held < HELD; held++) {
        const int lower = held ? ends[held - 1] : lane ? below : 255, upper = held < HELD - 1 ? ends[held + 1] : lane < 31 ? above : 255;
        totals.at[held] = fetched[step].at[held] + min(min(ends[held], min(lower, upper) + STEP_PENALTY), JUMP_PENALTY);
        least = min(least, (int)totals.at[held]);
      }
      least = least_in_warp(least);
      for (int held = 0; held < HELD; held++) ends[held] = totals.at[held] - least;
      if (start + step < steps) ((Levels<HELD> *)(target + (start + step) * stride))[lane] = totals;
    }
  }
}

// A block is one warp, and owns one row or column in one direction. A lane owns neighbouring levels.
KERNEL aggregate(Bytes volume, Bytes paths) {
  const int direction = blockIdx.y, line = blockIdx.x, rows = volume.depth, columns = volume.height;
  const bool upright = direction >= 2, backwards = direction % 2;
  if (line >= (upright ? columns : rows)) return;
  const int steps = upright ? rows : columns, start = backwards ? steps - 1 : 0;
  const int y = upright ? start : line, x = upright ? line : start;
  const long long stride = (backwards ? -1 : 1) * (upright ? columns : 1) * volume.width;
  const unsigned char *first = volume.row(y, x);
  unsigned char *target = paths.row(direction * rows + y, x);
  if (volume.width == 32) follow<1>(first, target, stride, steps);
  if (volume.width == 64) follow<2>(first, target, stride, steps);
  if (volume.width == 128) follow<4>(first, target, stride, steps);
  if (volume.width == 256) follow<8>(first, target, stride, steps);
}

// A block owns a row. First a warp owns a pixel, with a lane to a level; then a thread owns a pixel.
KERNEL choose(Bytes paths, int lowest, Planes rough, Bytes trusted) {
  __shared__ int mirrored[MAX_WIDTH + 256];
  __shared__ float found[MAX_WIDTH];
  __shared__ unsigned char chosen[MAX_WIDTH], sure[MAX_WIDTH];
  const int y = blockIdx.x, rows = rough.height, width = rough.width, levels = paths.width;
  const int me = threadIdx.y * 32 + threadIdx.x, threads = 32 * blockDim.y;
  const auto total = [&](int x, int level) {
    return paths(y, x, level) + paths(rows + y, x, level) + paths(2 * rows + y, x, level) + paths(3 * rows + y, x, level);
  };
  for (int place = me; place < width + levels; place += threads) mirrored[place] = 1 << 30;
  __syncthreads();
  for (int x = threadIdx.y; x < width; x += blockDim.y) {
    int least = 1 << 30;
    for (int level = threadIdx.x; level < levels; level += 32) {
      const int key = total(x, level) << 8 | level;
      least = min(least, key);
      atomicMin(&mirrored[width - 1 - x + level], key);
    }
    least = least_in_warp(least);
    if (threadIdx.x == 0) chosen[x] = least & 255;
  }
  __syncthreads();
  for (int x = me; x < width; x += threads) {
    const int best = chosen[x];
    found[x] = lowest + best;
    if (best > 0 && best < levels - 1) {
      const int before = total(x, best - 1), after = total(x, best + 1);
      found[x] += (float)(before - after) / (2 * max(max(before, after) - total(x, best), 1));
    }
    const bool inside = x - lowest - best >= 0 && x - lowest - best < width;
    trusted(0, y, x) = sure[x] = inside && abs((mirrored[width - 1 - x + best] & 255) - best) <= 1;
  }
  __syncthreads();
  for (int x = me; x < width; x += threads) {
    int before = x, after = x;
    while (before >= 0 && !sure[before]) before--;
    while (after < width && !sure[after]) after++;
    const float nearest = fminf(before >= 0 ? found[before] : INFINITY, after < width ? found[after] : INFINITY);
    rough(0, y, x) = nearest < INFINITY ? nearest : found[x];
  }
}

KERNEL median(Planes rough, Planes disparity) {
  const Place at;
  if (at.x >= rough.width || at.y >= rough.height) return;
  float around[9];
#pragma unroll
  for (int place = 0; place < 9; place++) around[place] = rough.clamped(0, at.y + place / 3 - 1, at.x + place % 3 - 1);
#pragma unroll
  for (int rank = 0; rank < 5; rank++)
#pragma unroll
    for (int other = rank + 1; other < 9; other++) {
      const float low = fminf(around[rank], around[other]);
      around[other] = fmaxf(around[rank], around[other]), around[rank] = low;
    }
  disparity(0, at.y, at.x) = around[4];
}
