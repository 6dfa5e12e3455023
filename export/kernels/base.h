#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
