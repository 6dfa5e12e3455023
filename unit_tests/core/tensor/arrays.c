#include "support/support.h"

#include <math.h>

Test(half, every_value_survives_the_round_trip) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        const float value = fv_half_to_float((uint16_t)bits);
        const bool not_a_number = (bits & 0x7fff) > 0x7c00;
        if (not_a_number ? !isnan(value) : fv_half_from_double(value) != bits)
            cr_assert_fail("%x gives %g", bits, value);
    }
    cr_assert_eq(fv_half_to_float(0x3c00), 1);
    cr_assert_eq(fv_half_to_float(0x0001), 0x1p-24F);
}

Test(half, rounds_to_nearest_even_and_overflows_to_infinity) {
    cr_assert_eq(fv_half_from_double(1 + 0x1p-11), 0x3c00);
    cr_assert_eq(fv_half_from_double(1 + 0x3p-11), 0x3c02);
    cr_assert_eq(fv_half_from_double(65519), 0x7bff);
    cr_assert_eq(fv_half_from_double(-65520), 0xfc00);
}

Test(elements, every_code_of_a_narrow_type_survives_the_round_trip) {
    for (int number = FV_BF16; number <= FV_I2; number++) {
        const fv_dtype dtype = (fv_dtype)number;
        double largest = 0;
        for (uint32_t code = 0; code >> fv_dtype_bits(dtype) == 0; code++) {
            const double value = fv_load_real(&code, dtype, 0);
            uint32_t again = 0;
            fv_store_real(&again, dtype, 0, value);
            if (isnan(value) ? !isnan(fv_load_real(&again, dtype, 0)) : again != code)
                cr_assert_fail("%s: %x gives %g, and that %x", fv_dtype_name(dtype), code, value, again);
            if (isfinite(value)) largest = fmax(largest, value);
        }
        cr_assert_eq(largest, fv_dtype_largest(dtype), "%s", fv_dtype_name(dtype));
    }
}

Test(elements, reals_saturate_and_integers_wrap) {
    uint8_t bytes[3];
    fv_store_real(bytes, FV_U8, 0, 300.7);
    fv_store_real(bytes, FV_U8, 1, NAN);
    fv_store_integer(bytes, FV_U8, 2, 300);
    cr_assert_arr_eq(bytes, ((uint8_t[]){255, 0, 44}), sizeof bytes);
}

Test(shapes, sizes_are_checked) {
    size_t bytes = 1;
    assert_ok(fv_shape_bytes(FV_SHAPE(5, 0), FV_F32, &bytes));
    cr_assert_eq(bytes, 0);
    assert_ok(fv_shape_bytes(FV_SCALAR, FV_F64, &bytes));
    cr_assert_eq(bytes, 8);
    assert_refused(fv_shape_bytes(FV_SHAPE(0, 1LL << 40, 1LL << 40), FV_U8, &bytes), "too large");
    assert_refused(fv_shape_bytes(FV_SHAPE(2, -3), FV_U8, &bytes), "negative");
}

Test(regions, a_box_is_read_and_written_in_order) {
    int16_t array[2 * 3 * 4], box[4];
    for (size_t i = 0; i < FV_COUNT(array); i++) array[i] = (int16_t)i;
    fv_region_read(array, FV_SHAPE(2, 3, 4), sizeof *array, FV_REGION({0, 2}, {1, 2}, {2, 4}), box);
    cr_assert_arr_eq(box, ((int16_t[]){6, 7, 18, 19}), sizeof box);
    fv_region_write(array, FV_SHAPE(2, 3, 4), sizeof *array, FV_REGION({1, 2}, {0, 1}, {0, 4}), box);
    cr_assert_arr_eq(array + 11, ((int16_t[]){11, 6, 7, 18, 19, 16}), 6 * sizeof *array);
}

Test(division, floors_and_ceils_below_zero) {
    cr_assert(fv_floor_div(-3, 2) == -2 && fv_ceil_div(-3, 2) == -1 && fv_floor_div(3, 2) == 1 &&
              fv_ceil_div(3, 2) == 2);
}
