// The buffers are described in edge/backend/cpu/bm3d.py.
#include "common.cuh"

typedef Tensor<unsigned long long> Votes;
typedef Tensor<int> Matches;  // its depth is images * rows
const int AREA = BLOCK * BLOCK;
enum Table { FORWARD, INVERSE, WINDOW };

KERNEL copy(Planes planes, Planes target) {
  const Place at;
  if (at.x < planes.width && at.y < planes.height) target(at.z, at.y, at.x) = planes(at.z, at.y, at.x);
}

__device__ inline int mirror(int index, int length) { return index < length ? index : max(2 * length - 1 - index, 0); }

KERNEL cut(Planes planes, Planes sigmas, int top, int left, Planes tile) {
  const Place at;
  if (at.x >= tile.width || at.y >= tile.height) return;
  const float sigma = sigmas.data[at.z], gain = sigma > (float)FAINTEST ? 1 / sigma : 0;
  const float sample = gain * planes(at.z, mirror(top + at.y, planes.height), mirror(left + at.x, planes.width));
  tile(at.z, at.y, at.x) = fabsf(sample) < (float)LARGEST ? sample : 0;
}

// A block is one warp, and owns a reference. A thread owns a column of candidates: it reads each row of
// their pixels once, and adds it to the distances of the eight candidates that hold it.
KERNEL __launch_bounds__(SEARCH) match(Planes guide, Matches matches) {
  const int lane = threadIdx.x, top = STRIDE * blockIdx.y, left = STRIDE * blockIdx.x;
  const int plane = blockIdx.z * (guide.depth / gridDim.z);
  const int x = left + lane - REACH, safe_x = clamp(x, 0, guide.width - BLOCK);
  float reference[BLOCK][BLOCK], distances[SEARCH] = {};
#pragma unroll
  for (int index = 0; index < AREA; index++)
    reference[index / BLOCK][index % BLOCK] = guide(plane, top + index / BLOCK, left + index % BLOCK);
#pragma unroll
  for (int row = 0; row < SEARCH + BLOCK - 1; row++) {
    const float *line = guide.row(plane, clamp(top + row - REACH, 0, guide.height - 1)) + safe_x;
#pragma unroll
    for (int index = 0; index < AREA; index++) {
      const int down = row - index % BLOCK;
      const float difference = line[index / BLOCK] - reference[index % BLOCK][index / BLOCK];
      if (down >= 0 && down < SEARCH) distances[down] += difference * difference;
    }
  }
  // Positive floats sort as their bits do. With a candidate's index for its last bits, no two keys tie.
  const unsigned NONE = 0x7fffffff;
  unsigned keys[SEARCH];
#pragma unroll
  for (int down = 0; down < SEARCH; down++) {
    const int y = top + down - REACH;
    const bool other = x == safe_x && y >= 0 && y <= guide.height - BLOCK && (down != REACH || lane != REACH);
    keys[down] = other ? (__float_as_int(distances[down]) & -SEARCH * SEARCH) | (down * SEARCH + lane) : NONE;
  }
  int place = top * guide.width + left;
  for (unsigned member = 1, from = 0; member < MEMBERS; member++) {
    unsigned ahead = NONE;  // the keys that were taken wrap round, to more than this
#pragma unroll
    for (int down = 0; down < SEARCH; down++) ahead = min(ahead, keys[down] - from);
    const int key = from + least_in_warp(ahead);
    if (lane == member) place = (top + key / SEARCH % SEARCH - REACH) * guide.width + left + key % SEARCH - REACH;
    from = key + 1;
  }
  if (lane < MEMBERS) matches(blockIdx.z * gridDim.y + blockIdx.y, blockIdx.x, lane) = place;
}

KERNEL clear(Votes votes) {
  const Place at;
  if (at.x < votes.width && at.y < votes.height) votes(at.z, at.y, at.x) = 0;
}

// A block of 64 threads owns one group in one plane. While blocks are transformed, a thread owns one line of
// every eighth member; across the group, it owns one coefficient of every member.
struct Group {
  // With a spare column, neither rows nor columns meet in a bank.
  typedef float Block[BLOCK][BLOCK + 1];
  struct Shared {
    __align__(16) float tables[3][BLOCK][BLOCK];
    Block blocks[MEMBERS];
    float kept[AREA];
  };

  Shared &shared;
  const int me = threadIdx.x, line = me % BLOCK, first = me / BLOCK, plane = blockIdx.z;
  const int *places;

  __device__ Group(Shared &shared, Matches matches, Planes tables) : shared(shared) {
    const int channels = gridDim.z * gridDim.y / matches.depth;
    places = matches.row(plane / channels * gridDim.y + blockIdx.y, blockIdx.x);
    for (int table = 0; table < 3; table++) shared.tables[table][first][line] = tables(table, first, line);
  }

  // Eight samples, `step` apart, times a table.
  __device__ void multiply(Table table, const float *samples, int step, float (&product)[BLOCK]) const {
    for (int to = 0; to < BLOCK; to++) product[to] = 0;
    for (int from = 0; from < BLOCK; from++)
      for (int to = 0; to < BLOCK; to++) product[to] += samples[from * step] * shared.tables[table][from][to];
  }

  __device__ void transform_rows(Table table) const {
    __syncthreads();
    for (int member = first; member < MEMBERS; member += BLOCK) {
      float product[BLOCK];
      multiply(table, shared.blocks[member][line], 1, product);
      for (int x = 0; x < BLOCK; x++) shared.blocks[member][line][x] = product[x];
    }
    __syncthreads();
  }

  __device__ static void haar(float (&spectrum)[MEMBERS], bool backwards) {
#pragma unroll
    for (int depth = 0; depth < LEVELS; depth++) {
      const int gap = 1 << (backwards ? LEVELS - 1 - depth : depth);
#pragma unroll
      for (int member = 0; member < MEMBERS; member++) {
        if (member % (2 * gap)) continue;
        const float a = spectrum[member], b = spectrum[member + gap];
        spectrum[member] = (float)HALF_ROOT * (a + b), spectrum[member + gap] = (float)HALF_ROOT * (a - b);
      }
    }
  }

  // The group's mean is left out: it is never taken for noise.
  __device__ void analyse(Planes tile, float (&spectrum)[MEMBERS]) const {
    __syncthreads();
    for (int member = first; member < MEMBERS; member += BLOCK) {
      float product[BLOCK];
      multiply(FORWARD, tile.row(plane, 0) + places[member] + line, tile.width, product);
      for (int y = 0; y < BLOCK; y++) shared.blocks[member][y][line] = product[y];
    }
    transform_rows(FORWARD);
#pragma unroll
    for (int member = 0; member < MEMBERS; member++) spectrum[member] = shared.blocks[member][first][line];
    haar(spectrum, false);
    if (me == 0) spectrum[0] = 0;
  }

  // `kept` is this thread's part of the noise power that stays in the group.
  __device__ void vote(float (&noise)[MEMBERS], float kept, Votes votes) const {
    haar(noise, true);
#pragma unroll
    for (int member = 0; member < MEMBERS; member++) shared.blocks[member][first][line] = noise[member];
    shared.kept[me] = kept;
    transform_rows(INVERSE);
    float total = 1;
    for (int thread = 0; thread < AREA; thread++) total += shared.kept[thread];
    const float full = (float)FULL_VOTE / total;
    for (int member = first; member < MEMBERS; member += BLOCK) {
      float column[BLOCK];
      multiply(INVERSE, &shared.blocks[member][0][line], BLOCK + 1, column);
      unsigned long long *pixels = votes.row(plane, 0) + places[member] + line;
      for (int y = 0; y < BLOCK; y++) {
        const unsigned weight = shared.tables[WINDOW][y][line] * full;
        atomicAdd(pixels + y * votes.width, (unsigned long long)__float2int_rn(weight * column[y]) << 32 | weight);
      }
    }
  }
};

KERNEL __launch_bounds__(AREA) threshold(Planes tile, Matches matches, Planes tables, float level, Votes votes) {
  __shared__ Group::Shared shared;
  const Group group(shared, matches, tables);
  float noise[MEMBERS], kept = 0;
  group.analyse(tile, noise);
#pragma unroll
  for (int member = 0; member < MEMBERS; member++)
    if (fabsf(noise[member]) > level) noise[member] = 0, kept++;
  group.vote(noise, kept, votes);
}

KERNEL __launch_bounds__(AREA) wiener(Planes tile, Planes pilot, Matches matches, Planes tables, float power, Votes votes) {
  __shared__ Group::Shared shared;
  const Group group(shared, matches, tables);
  float signal[MEMBERS], noise[MEMBERS], kept = 0;
  group.analyse(pilot, signal);
  group.analyse(tile, noise);
#pragma unroll
  for (int member = 0; member < MEMBERS; member++) {
    const float share = __fdividef(power, signal[member] * signal[member] + power);
    noise[member] *= share, kept += (1 - share) * (1 - share);
  }
  group.vote(noise, kept, votes);
}

// A thread owns one pixel of the tile.
KERNEL subtract(Planes planes, Planes scales, Votes votes, int top, int left, int margin, Planes clean) {
  const Place at;
  const int y = top + at.y, x = left + at.x;
  if (at.x >= votes.width || at.y >= votes.height || x >= planes.width || y >= planes.height) return;
  if ((top && at.y < margin) || (left && at.x < margin)) return;
  const unsigned long long vote = votes(at.z, at.y, at.x);
  clean(at.z, y, x) = planes(at.z, y, x) - scales.data[at.z] * ((float)(int)(vote >> 32) / (int)vote);
}
