#include "core/formats/support/files.h"

#include <fovea/platform.h>
#include <stdio.h>

SUITE_IN_FOLDER(npy);

static void write_npy(int version, const char *dictionary, const void *data, size_t size) {
    char bytes[1024] = "\x93NUMPY";
    const size_t length = strlen(dictionary), start = version == 1 ? 10 : 12;
    bytes[6] = (char)version;
    bytes[8] = (char)length;
    snprintf(bytes + start, sizeof bytes - start, "%s", dictionary);
    memcpy(bytes + start + length, data, size);
    write_file("a.npy", bytes, start + length + size);
}

static void read_box(const fv_region *box, void *dense) {
    fv_array header;
    fv_npy *file = NULL;
    assert_ok(fv_npy_open("a.npy", &header, &file));
    assert_ok(fv_npy_read(file, box, dense));
    fv_npy_close(file);
}

static fv_status open_npy(void) {
    fv_array header;
    fv_npy *file = NULL;
    const fv_status status = fv_npy_open("a.npy", &header, &file);
    fv_npy_close(file);
    return status;
}

Test(npy, is_written_box_by_box_as_numpy_writes_it) {
    fv_npy *file = NULL;
    int16_t left[] = {1, 2, 4, 5}, right[] = {3, 6}, row[3];
    assert_ok(fv_npy_create("a.npy", FV_I16, FV_SHAPE(2, 3), &file));
    assert_ok(fv_npy_write(file, FV_REGION({0, 2}, {2, 3}), right));
    assert_ok(fv_npy_read(file, FV_REGION({1, 2}, {0, 3}), row));
    cr_assert_arr_eq(row, ((int16_t[]){0, 0, 6}), sizeof row);
    assert_ok(fv_npy_write(file, FV_REGION({0, 2}, {0, 2}), left));
    assert_refused(fv_npy_write(file, FV_REGION({0, 2}, {2, 4}), left), "lies outside");
    cr_assert(fv_path_facts("a.npy").kind == FV_PATH_ABSENT);
    assert_ok(fv_npy_commit(file));
    fv_npy_close(file);

    const char header[] = "\x93NUMPY\1\0\x76\0{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }  ";
    char bytes[256];
    cr_assert(read_file("a.npy", bytes, sizeof bytes) == 140);
    cr_assert_arr_eq(bytes, header, sizeof header - 1);
    cr_assert_arr_eq(bytes + 127, "\n\1\0\2\0\3\0\4\0\5\0\6\0", 13);
}

Test(npy, keeps_scalars_vectors_and_empty_arrays) {
    const fv_shape *shapes[] = {FV_SCALAR, FV_SHAPE(1), FV_SHAPE(3, 0)};
    for (size_t i = 0; i < FV_COUNT(shapes); i++) {
        fv_npy *file = NULL;
        fv_array header;
        const fv_region whole = fv_region_whole(shapes[i]);
        double value = 2.5, found = 0;
        assert_ok(fv_npy_create("a.npy", FV_F64, shapes[i], &file));
        assert_ok(fv_npy_write(file, &whole, &value));
        assert_ok(fv_npy_commit(file));
        fv_npy_close(file);
        assert_ok(fv_npy_open("a.npy", &header, &file));
        assert_ok(fv_npy_read(file, &whole, &found));
        assert_refused(fv_npy_write(file, &whole, &found), "opened for reading");
        fv_npy_close(file);
        cr_assert(header.dtype == FV_F64 && fv_shape_equal(&header.shape, shapes[i]));
        cr_assert(found == (fv_shape_count(shapes[i]) ? value : 0));
    }
}

Test(npy, reads_fortran_order_and_big_endian_in_every_format) {
    uint8_t data[2 * 3 * 4][2] = {{0}};
    for (int i = 0; i < 24; i++) data[i][1] = (uint8_t)(100 * (i % 2) + 10 * (i / 2 % 3) + i / 6);
    for (int version = 1; version <= 3; version++) {
        write_npy(version, "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3, 4), }\n", data, sizeof data);
        uint16_t box[8];
        read_box(FV_REGION({0, 2}, {1, 3}, {2, 4}), box);
        cr_assert_arr_eq(box, ((uint16_t[]){12, 13, 22, 23, 112, 113, 122, 123}), sizeof box);
    }
}

Test(npy, reads_the_headers_of_other_writers) {
    write_npy(1, "{\"shape\":(3L,),\"fortran_order\":False,\"descr\":\"|b1\"}", "\0\1\xff", 3);
    uint8_t values[3];
    read_box(FV_REGION({0, 3}), values);
    cr_assert_arr_eq(values, "\0\1\1", 3);
}

Test(npy, names_what_is_wrong) {
    static const char *const cases[][2] = {
        {"{'descr': '<f4', 'shape': (3,)}", "truncated"},
        {"{'descr': '<c8', 'shape': (1,)}", "'<c8' is not supported"},
        {"{'descr': '|O', 'shape': (1,)}", "'|O' is not supported"},
        {"{'descr': [('a', '<f4')], 'shape': (1,)}", "records"},
        {"{'descr': '<f4', 'shape': (-1,)}", "a.npy"},
        {"{'descr': '<f4', 'shape': (4294967296, 4294967296)}", "a.npy"},
        {"{'descr': '<f4', 'shape': (99999999999999999999,)}", "damaged"},
        {"{'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1,1,1,1,1)}", "more than 12 axes"},
        {"{'descr': '<f4', 'shape': (1,", "damaged"},
        {"{'descr': '<f4'}", "lacks"},
    };
    assert_refused(open_npy(), "No such file");
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        write_npy(1, cases[i][0], "12345678", 8);
        assert_refused(open_npy(), cases[i][1]);
    }
    write_file("a.npy", "PK\3\4 zipped", 11);
    assert_refused(open_npy(), ".npz");
    write_file("a.npy", "", 0);
    assert_refused(open_npy(), "empty");
}
