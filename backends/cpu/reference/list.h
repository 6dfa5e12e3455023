/* Every family, as FAMILY(name). */
#include "flow/list.h"
#include "math/list.h"
#include "ml/list.h"
#include "nn/list.h"
#include "shape/list.h"
#include "signal/list.h"
#include "spatial/list.h"
#include "text/list.h"
