/* Which format a file has, and the plugin that brings it. */
#ifndef IO_CATALOGUE_H
#define IO_CATALOGUE_H

#include "support.h"

/* So much of the start of a file is read to recognise it. */
enum { SIGNATURE_BYTES = 512 };

/* Fails with FV_ERROR_NOT_FOUND to be given the next format. */
typedef fv_status format_trial(void *user, const fv_format *format);
/* Tries the formats that might read a file of this name and start, the likeliest first. FV_ERROR_NOT_FOUND if there is
 * none at all. A folder has a start of no bytes. */
fv_status catalogue_try(const char *path, const uint8_t *start, size_t size, format_trial *trial, void *user);
/* By its name, or if that is NULL by the path's extension. */
fv_status catalogue_find_writer(const char *path, const char *name, const fv_format **format);

/* The length of the longest extension of any format that ends the name, loading none; or 0. */
size_t catalogue_extension_length(const char *name);
bool has_video_extension(const char *path);
/* Whether its name is that of a picture that can follow another, or says nothing. */
bool may_hold_pictures(const char *path);
/* Whether --frame-size is about this input: its name says raw frames, or nothing. */
bool is_raw_frames(const char *path);
/* Whether a folder is one file of some format, rather than a folder of files. */
bool catalogue_reads_folder(const char *path);

#endif
