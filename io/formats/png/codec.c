#include "codec.h"

static void on_error(png_structp png, png_const_charp message) {
    fv_set_error("%s", message);
    png_longjmp(png, 1);
}

/* Most warnings are about chunks that hold no pixels, or that libpng reads correctly all the same. */
static void on_warning(png_structp png, png_const_charp message) {
    static const char *const damage[] = {"tRNS: CRC error", "IDAT: incorrect data check"};
    for (size_t i = 0; i < FV_COUNT(damage); i++)
        if (strcmp(message, damage[i]) == 0) png_error(png, message);
}

static fv_status start(codec *pass, bool writes) {
    pass->png =
        (writes ? png_create_write_struct : png_create_read_struct)(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    pass->info = pass->png ? png_create_info_struct(pass->png) : NULL;
    if (!pass->info) return fv_out_of_memory();
    png_set_user_limits(pass->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* the format's; libpng's are a million */
    png_set_benign_errors(pass->png, true);
    png_set_option(pass->png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
    return FV_OK;
}

/* All that changes before a longjmp() lies behind the arguments, so nothing need be volatile. */
fv_status codec_run(codec *pass, png_file *file, codec_step *step, void *argument) {
    if (!pass->png) FV_TRY(start(pass, file->writes));
    if (setjmp(png_jmpbuf(pass->png))) return FV_ERROR_IO;
    return step(pass, file, argument);
}

void close_png(void *opened) {
    png_file *file = opened;
    for (codec *pass = file->passes; pass < file->passes + FV_COUNT(file->passes); pass++) {
        if (file->writes)
            png_destroy_write_struct(&pass->png, &pass->info);
        else
            png_destroy_read_struct(&pass->png, &pass->info, NULL);
    }
    if (!file->writes && file->passes->descriptor >= 0) fv_close_descriptor(file->passes->descriptor);
    appender_free(&file->output);
    free(file->row);
    free(file->filtered);
    free(file->coded);
    free(file);
}
