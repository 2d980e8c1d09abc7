#include "common.cuh"

__device__ inline int reflect(int index, int length) {
  while (index < 0 || index >= length) index = index < 0 ? -1 - index : 2 * length - 1 - index;
  return index;
}

// The short filters, which lines use, get unrolled loops. TAPS is 0 for any other length.
#define BY_LENGTH(function, ...) \
  (lo.count == 2 ? function<2>(__VA_ARGS__) : lo.count == 4 ? function<4>(__VA_ARGS__) : function<0>(__VA_ARGS__))

template <int TAPS>
__device__ void analyse_at(Place at, Planes planes, const Floats &lo, const Floats &hi, Planes low, Planes details) {
  const int taps = TAPS ? TAPS : lo.count, left = 2 * at.x - taps + 2, top = 2 * at.y - taps + 2;
  const bool inside = left >= 0 && left + taps <= planes.width;
  float mean = 0, horizontal = 0, vertical = 0, diagonal = 0;
  for (int row = 0; row < taps; row++) {
    const float *line = planes.row(at.z, reflect(top + row, planes.height));
    float smooth = 0, sharp = 0;
    if (inside) {
      for (int tap = 0; tap < taps; tap++) smooth += lo.at[tap] * line[left + tap], sharp += hi.at[tap] * line[left + tap];
    } else {
      for (int tap = 0; tap < taps; tap++) {
        const float value = line[reflect(left + tap, planes.width)];
        smooth += lo.at[tap] * value, sharp += hi.at[tap] * value;
      }
    }
    mean += lo.at[row] * smooth, horizontal += hi.at[row] * smooth;
    vertical += lo.at[row] * sharp, diagonal += hi.at[row] * sharp;
  }
  low(at.z, at.y, at.x) = mean;
  details(3 * at.z, at.y, at.x) = horizontal;
  details(3 * at.z + 1, at.y, at.x) = vertical;
  details(3 * at.z + 2, at.y, at.x) = diagonal;
}

// A thread owns one place in all four bands.
KERNEL analyse(Planes planes, const __grid_constant__ Floats lo, const __grid_constant__ Floats hi, Planes low, Planes details) {
  const Place at;
  if (at.x < low.width && at.y < low.height) BY_LENGTH(analyse_at, at, planes, lo, hi, low, details);
}

// A block of 256 threads owns a plane. It finds the median a byte at a time, from the top: a thread
// holds some of the samples, and owns one value of the byte in the histogram.
KERNEL estimate_noise(Planes low, Planes details, Planes sigmas) {
  const int HELD = NOISE_GRID * NOISE_GRID / 256, plane = blockIdx.x, me = threadIdx.x;
  const int rows = min(low.height, NOISE_GRID), columns = min(low.width, NOISE_GRID);
  __shared__ int counts[256], warp_totals[8], median, rank, live;
  int bits[HELD];
#pragma unroll
  for (int held = 0; held < HELD; held++) {
    const int row = (held * 256 + me) / NOISE_GRID, column = (held * 256 + me) % NOISE_GRID;
    const int y = min(row, rows - 1) * low.height / rows, x = min(column, columns - 1) * low.width / columns;
    const float size = fabsf(details(3 * plane + 2, y, x)), level = fabsf(low(plane, y, x));
    bits[held] = row < rows && column < columns && size > (float)FLAT * level ? __float_as_int(size) : -1;
  }
  if (me == 0) median = rank = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    counts[me] = 0;
    __syncthreads();
    const int known = median;
#pragma unroll
    for (int held = 0; held < HELD; held++)
      if (bits[held] >= 0 && (bits[held] ^ known) >> shift < 256) atomicAdd(&counts[bits[held] >> shift & 255], 1);
    __syncthreads();
    int through = counts[me], total = 0;
    for (int step = 1; step < 32; step *= 2) {
      const int earlier = __shfl_up_sync(~0u, through, step);
      if (me % 32 >= step) through += earlier;
    }
    if (me % 32 == 31) warp_totals[me / 32] = through;
    const int left_over = rank;
    __syncthreads();
    for (int warp = 0; warp < 8; warp++) total += warp_totals[warp], through += warp < me / 32 ? warp_totals[warp] : 0;
    const int wanted = shift == 24 ? total / 2 : left_over, before = through - counts[me];
    if (before <= wanted && wanted < through) median = known | me << shift, rank = wanted - before;
    if (me == 0 && shift == 24) live = total;
  }
  __syncthreads();
  if (me == 0) sigmas.data[plane] = 4 * live >= rows * columns ? (float)MEDIAN_TO_SIGMA * __int_as_float(median) : 0;
}

// A block of 32 x 8 threads owns a 32 x 32 tile of one band; a thread owns four places down a column.
KERNEL shrink(Planes details, Planes sigmas, Planes shrunk) {
  const int REACH = NEIGHBOURHOOD / 2, SIDE = 32 + 2 * REACH;
  __shared__ float tile[SIDE][SIDE], energy[SIDE][32];
  const int band = blockIdx.z, left = blockIdx.x * 32, top = blockIdx.y * 32, column = threadIdx.x;
#pragma unroll
  for (int index = threadIdx.y * 32 + column, turn = 0; turn < (SIDE * SIDE + 255) / 256; turn++, index += 256) {
    const int y = index / SIDE, x = index % SIDE;
    if (y < SIDE) tile[y][x] = details.clamped(band, top + y - REACH, left + x - REACH);
  }
  const float sigma = sigmas.data[band / 3], noise = NEIGHBOURHOOD * NEIGHBOURHOOD * sigma * sigma;
  __syncthreads();
  for (int y = threadIdx.y; y < SIDE; y += 8) {
    float total = 0;
    for (int tap = 0; tap < NEIGHBOURHOOD; tap++) total += tile[y][column + tap] * tile[y][column + tap];
    energy[y][column] = total;
  }
  __syncthreads();
  float kept[4];
  for (int row = 0; row < 4; row++) {
    const int y = 4 * threadIdx.y + row;
    float total = TINY;
    for (int tap = 0; tap < NEIGHBOURHOOD; tap++) total += energy[y + tap][column];
    kept[row] = tile[y + REACH][column + REACH] * fmaxf(1 - noise / total, 0);
  }
  for (int row = 0; row < 4; row++) {
    const int y = top + 4 * threadIdx.y + row;
    if (y < details.height && left + column < details.width) shrunk(band, y, left + column) = kept[row];
  }
}

template <int TAPS>
__device__ void synthesise_at(Place at, Planes low, Planes details, const Floats &lo, const Floats &hi, Planes planes) {
  const int half = (TAPS ? TAPS : lo.count) / 2;
  float pixels[2][2] = {};
  for (int row = 0; row < half; row++) {
    float smooth[2] = {}, sharp[2] = {};
    for (int step = 0; step < half; step++) {
      const int y = at.y + row, x = at.x + step, tap = 2 * (half - 1 - step);
      const float mean = low(at.z, y, x), horizontal = details(3 * at.z, y, x);
      const float vertical = details(3 * at.z + 1, y, x), diagonal = details(3 * at.z + 2, y, x);
      for (int odd = 0; odd < 2; odd++) {
        smooth[odd] += lo.at[tap + odd] * mean + hi.at[tap + odd] * vertical;
        sharp[odd] += lo.at[tap + odd] * horizontal + hi.at[tap + odd] * diagonal;
      }
    }
    const int tap = 2 * (half - 1 - row);
    for (int y = 0; y < 2; y++)
      for (int x = 0; x < 2; x++) pixels[y][x] += lo.at[tap + y] * smooth[x] + hi.at[tap + y] * sharp[x];
  }
  for (int y = 0; y < 2; y++)
    for (int x = 0; x < 2; x++)
      if (2 * at.y + y < planes.height && 2 * at.x + x < planes.width) planes(at.z, 2 * at.y + y, 2 * at.x + x) = pixels[y][x];
}

// A thread owns 2 x 2 pixels.
KERNEL synthesise(Planes low, Planes details, const __grid_constant__ Floats lo, const __grid_constant__ Floats hi, Planes planes) {
  const Place at;
  if (2 * at.x < planes.width && 2 * at.y < planes.height) BY_LENGTH(synthesise_at, at, low, details, lo, hi, planes);
}
