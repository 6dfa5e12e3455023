fovea_format(webp PACKAGES libwebp libwebpmux SHARED photo.c)
