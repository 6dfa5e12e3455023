#include "formats/io.h"

#include <stdint.h>
#include <string.h>

const char *fv_recognize_file(const void *start, size_t size) {
    static const struct {
        size_t offset;
        const char *magic, *description;
    } kinds[] = {
        {0, "version https://git-lfs", "a Git LFS pointer (fetch the real file with 'git lfs pull')"},
        {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz file"},
        {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint"},
        {0, "\x80\x04\x95", "a Python pickle"},
        {0, "\x80\x05\x95", "a Python pickle"},
        {0, "\x93NUMPY", "a NumPy array"},
        {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
        {0, "\x89PNG", "a PNG image"},
        {0, "\xff\xd8\xff", "a JPEG image"},
        {0, "\x1f\x8b", "a gzip archive"},
        {0, "GGUF", "a GGUF file"},
        {0, "<!DOCTYPE", "a web page"},
        {0, "<!doctype", "a web page"},
        {0, "GIF8", "a GIF image"},
        {0, "OggS", "an Ogg file (convert it with FFmpeg)"},
        {0, "\x1a\x45\xdf\xa3", "a Matroska or WebM video (send it through FFmpeg)"},
        {4, "ftyp", "an MP4, HEIF or AVIF file (send it through FFmpeg)"},
        {128, "DICM", "a DICOM file (convert its series to NIfTI)"},
        {4, "TFL3", "a TensorFlow Lite model"},
        {4, "ORTM", "a model in ONNX Runtime's own format"},
        {8, "{\"", "a safetensors file"},
    };
    for (size_t i = 0; i < FV_COUNT(kinds); i++) {
        const size_t length = strlen(kinds[i].magic);
        if (size >= kinds[i].offset + length && !memcmp((const char *)start + kinds[i].offset, kinds[i].magic, length))
            return kinds[i].description;
    }
    return NULL;
}

void fv_normalize_bools(void *data, size_t count) {
    uint8_t *bytes = data;
    for (size_t i = 0; i < count; i++) bytes[i] = bytes[i] != 0;
}
