/* The kernels that read images at given coordinates, and the one that compares boxes. */

/* The last `axes` of the three extents are in use, and the others are 1. */
STRUCT(grid_sample_params) {
    int count, channels, points;
    int axes, extents[3];
    int taps; /* on each axis: 1, 2 or 4 */
    int padding, align_corners;
    int type, grid_type;
};

/* Where a bin decides how many samples it has, they are over half a pixel apart. This leaves some at each end. */
#define MOST_SAMPLES_INSIDE(extent) (2 * (extent) + 8)

/* Of RoiAlign, and in part of MaxRoiPool. Pairs are of rows and then columns. */
STRUCT(region_params) {
    int launch, last_launch; /* each takes MOST_TURNS samples */
    int count, images, channels;
    int extents[2], bins[2];
    int type, largest, half_pixel, ratio;
    float scale;
};

/* On a row of `boxes` candidates for each class of each image. Launch N settles the Nth workgroup of each row. */
STRUCT(survivors_params) {
    int launch;
    int count, classes, boxes;
    int centred, has_threshold;
};
