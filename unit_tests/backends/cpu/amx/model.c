/* AMX in software, so that any processor with AVX-512 BF16 can test the kernels that use it. */
#include "machine/machine.h"
#include "simd/amx_tiles.h"

#include <stdlib.h>
#include <string.h>

enum { TILES = 8, ROWS = 16, BYTES = 64, WORDS = BYTES / 4 };

typedef union {
    uint8_t bytes[BYTES];
    uint32_t words[WORDS];
    float floats[WORDS];
} row;

static _Thread_local struct {
    uint8_t palette, reserved[15];
    uint16_t bytes[16];
    uint8_t rows[16];
} shapes;
static _Thread_local row tiles[TILES][ROWS];

static void require(bool holds) {
    if (!holds) abort();
}

void model_configure(const void *given) {
    memcpy(&shapes, given, sizeof shapes);
    memset(tiles, 0, sizeof tiles);
    require(shapes.palette == 1);
    for (size_t i = 0; i < sizeof shapes.reserved; i++) require(!shapes.reserved[i]);
    for (int i = 0; i < 16; i++) {
        require(shapes.rows[i] <= (i < TILES ? ROWS : 0) && shapes.bytes[i] <= BYTES);
        require(!shapes.rows[i] == !shapes.bytes[i]);
    }
}

void model_release(void) { memset(&shapes, 0, sizeof shapes); }

static row *tile_at(int tile) {
    require(shapes.rows[tile] && shapes.bytes[tile] % 4 == 0);
    return tiles[tile];
}

void model_zero(int tile) { memset(tile_at(tile), 0, sizeof tiles[tile]); }

void model_load(int tile, const void *from, int64_t stride) {
    model_zero(tile);
    for (int i = 0; i < shapes.rows[tile]; i++)
        memcpy(&tiles[tile][i], (const char *)from + i * stride, shapes.bytes[tile]);
}

void model_store(int tile, void *to, int64_t stride) {
    const row *rows = tile_at(tile);
    for (int i = 0; i < shapes.rows[tile]; i++) memcpy((char *)to + i * stride, &rows[i], shapes.bytes[tile]);
}

static float float_of(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The products of one word of the left tile with each word of a row of the right. */
static void add_products(model_product kind, row *restrict sums, uint32_t a, const row *restrict b) {
    for (int shift = 0; kind == model_bf16ps && shift < 32; shift += 16) {
        for (int n = 0; n < WORDS; n++)
            sums->floats[n] += float_of(a >> shift << 16) * float_of(b->words[n] >> shift << 16);
    }
    for (int shift = 0; kind != model_bf16ps && shift < 32; shift += 8) {
        const int32_t left = kind == model_bssd ? (int8_t)(a >> shift) : (uint8_t)(a >> shift);
        for (int n = 0; n < WORDS; n++) sums->words[n] += (uint32_t)(left * (int8_t)(b->words[n] >> shift));
    }
}

void model_multiply(model_product kind, int sums, int left, int right) {
    require(sums != left && sums != right && left != right && shapes.rows[sums] == shapes.rows[left]);
    require(shapes.bytes[sums] == shapes.bytes[right] && shapes.bytes[left] == 4 * shapes.rows[right]);
    row *c = tile_at(sums), *a = tile_at(left), *b = tile_at(right);
    for (int m = 0; m < shapes.rows[sums]; m++)
        for (int k = 0; k < shapes.rows[right]; k++) add_products(kind, &c[m], a[m].words[k], &b[k]);
}
