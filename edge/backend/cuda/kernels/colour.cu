// A thread owns one pixel, in all of its channels. An image's sample type is told by its size.
#include "common.cuh"

KERNEL unpack(Tensor<const char> image, const __grid_constant__ Floats matrix, Planes planes) {
  const Place at;
  if (at.x >= planes.width || at.y >= planes.height) return;
  const int channels = planes.depth;
  const size_t first = ((size_t)at.y * planes.width + at.x) * channels;
  for (int plane = 0; plane < channels; plane++) {
    float total = 0;
    for (int channel = 0; channel < channels; channel++) {
      const float sample = image.bytes == 1   ? ((const unsigned char *)image.data)[first + channel]
                           : image.bytes == 2 ? ((const unsigned short *)image.data)[first + channel]
                                              : ((const float *)image.data)[first + channel];
      total += matrix.at[plane * channels + channel] * sample;
    }
    planes(plane, at.y, at.x) = total;
  }
}

KERNEL pack(Planes planes, const __grid_constant__ Floats matrix, float brightest, Tensor<char> image) {
  const Place at;
  if (at.x >= planes.width || at.y >= planes.height) return;
  const int channels = planes.depth;
  const size_t first = ((size_t)at.y * planes.width + at.x) * channels;
  for (int channel = 0; channel < channels; channel++) {
    float total = 0;
    for (int plane = 0; plane < channels; plane++)
      total += matrix.at[channel * channels + plane] * planes(plane, at.y, at.x);
    if (brightest) total = fminf(fmaxf(total + 0.5f, 0), brightest);
    if (image.bytes == 1) ((unsigned char *)image.data)[first + channel] = total;
    if (image.bytes == 2) ((unsigned short *)image.data)[first + channel] = total;
    if (image.bytes == 4) ((float *)image.data)[first + channel] = total;
  }
}

KERNEL to_rgb(Planes planes, const __grid_constant__ Floats matrix, Planes images) {
  const Place at;
  if (at.x >= planes.width || at.y >= planes.height) return;
  const int channels = matrix.count / 3;
  for (int colour = 0; colour < 3; colour++) {
    float total = 0;
    for (int plane = 0; plane < channels; plane++)
      total += matrix.at[colour * channels + plane] * planes(at.z * channels + plane, at.y, at.x);
    images(3 * at.z + colour, at.y, at.x) = total;
  }
}
