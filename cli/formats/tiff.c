#include "tiff_stream.h"

const file_format tiff_format = {
    .is_image = true,
    .types = FV_NUMBER_TYPES & ~(FV_TYPE(FV_F16) | FV_TYPE(FV_BF16)), /* few programs read half floats */
    .most_channels = UINT16_MAX,
    .most_pages = UINT16_MAX,
    .longest_side = INT32_MAX,
    .open = open_tiff,
    .decode = decode_tiff,
    .encode = encode_tiff,
};
