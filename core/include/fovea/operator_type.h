/* What an operator means, apart from any kernel: ports, attributes, shapes, receptive field and tiling.
 *
 * Hooks report failure with fv_fail(); the core puts the node's type and name before the message. They borrow their
 * arguments for the call, and may be called from several threads at once, on different graphs or for reading one.
 * The functions here that take a node as const only read its graph; the others change it. */
#ifndef FOVEA_OPERATOR_TYPE_H
#define FOVEA_OPERATOR_TYPE_H

#include <fovea/graph.h>
#include <fovea/tiles.h>

FV_BEGIN_DECLS

/* ---- Ports ---- */

enum {
    FV_PORT_OPTIONAL = 1 << 0,   /* an input may be unconnected; an output is not computed unless it is used */
    FV_PORT_VARIADIC = 1 << 1,   /* the last port, which repeats */
    FV_PORT_PARAMETER = 1 << 2,  /* weights rather than data */
    FV_PORT_STATIC = 1 << 3,     /* its value decides shapes: hooks and kernels find it with fv_input_data() */
    FV_PORT_SHAPE_ONLY = 1 << 4, /* only its type and shape are read */
    FV_PORT_LIKE_FIRST = 1 << 5, /* must have the element type of input 0 */
};

typedef struct fv_port {
    const char *name;
    uint32_t flags;
    uint32_t types; /* the element types that an input accepts; 0 for FV_TENSOR_TYPES */
} fv_port;

/* FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"B", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}); it ends with a NULL name. */
#define FV_PORTS(...) FV_ELEMENTS(const fv_port, __VA_ARGS__, {NULL, 0, 0})
/* A port may leave out its flags and its types. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#endif

/* ---- Attributes ----
 * They live in a struct that starts with `size_t struct_size`. For FV_ATTRS(kind, ...) to make it, call it
 * fv_KIND_attrs and define fv_KIND_defaults as its non-zero defaults, each followed by a comma: `.alpha = 1,`. */

typedef struct fv_attr {
    const char *name;
    const char *doc;
    size_t offset;
    fv_value_type type;
    int32_t since;              /* the FV_REVISION that added it; kernels older than that refuse nodes that set it */
    int64_t min, max;           /* bounds on an integer or on each of a list; both 0 for none, max 0 for no upper one */
    const char *const *choices; /* names of the values 0, 1, ... of an integer; ONNX stores the name */
    bool required;              /* the default is not a value: it must be set */
    bool non_negative;          /* a lower bound of 0 */
} fv_attr;

/* A row of the table, named after the field and typed by it. */
#define FV_ATTR(attrs, field, ...)                                                                                     \
    FV_FIELDS(fv_attr, .name = #field, .offset = offsetof(attrs, field),                                               \
              .type = FV_VALUE_TYPE_OF(((attrs *)0)->field), __VA_ARGS__)
#define FV_CHOICES(...) .choices = FV_ELEMENTS(const char *const, __VA_ARGS__, NULL)
/* clang-format off */
#define FV_FIELD_TYPES(ROW)                                                                                            \
    ROW(int64_t, INT) ROW(float, FLOAT) ROW(const char *, STRING) ROW(fv_ints, INTS) ROW(fv_floats, FLOATS)            \
    ROW(fv_strings, STRINGS) ROW(const fv_array *, ARRAY) ROW(const fv_graph *, GRAPH)
#ifdef __cplusplus
#define FV_FIELD_TYPE(type, KIND) inline fv_value_type value_type(type *) { return FV_VALUE_##KIND; }
extern "C++" { namespace fv_detail { FV_FIELD_TYPES(FV_FIELD_TYPE) } }
#define FV_VALUE_TYPE_OF(field) fv_detail::value_type(static_cast<decltype(field) *>(nullptr))
#else
#define FV_FIELD_TYPE(type, KIND) , type: FV_VALUE_##KIND
#define FV_VALUE_TYPE_OF(field) _Generic(field FV_FIELD_TYPES(FV_FIELD_TYPE))
#endif
/* clang-format on */
/* In a descriptor: the table, and the defaults of its struct, which any further initialisers override. */
#define FV_ATTR_TABLE(table, ...) .attrs = (table), .attr_count = FV_COUNT(table), FV_DEFAULTS_OF(__VA_ARGS__, )
#define FV_DEFAULTS_OF(kind, ...)                                                                                      \
    .attr_tag = FV_STATIC_TAG(#kind), .defaults = FV_SIZED(fv_##kind##_attrs, fv_##kind##_defaults __VA_ARGS__)

/* ---- Tiling ---- */

/* One node's share of a tile. */
typedef struct fv_crop {
    const fv_node *node;      /* in the whole graph, with whole shapes */
    const fv_region *output;  /* the box to compute, after `cover` */
    const fv_region *boxes;   /* of each input, after `cover`, clipped */
    fv_graph *graph;          /* the tile's graph, to build in */
    fv_tensor *const *inputs; /* those boxes; NULL where one is empty. Static inputs come whole */
    fv_tensor **outputs;      /* to fill: that box of each output that is used */
} fv_crop;

/* Fills a tensor that depends on where a tile lies. `argument` is the one given to fv_crop_position_input(). */
typedef void (*fv_position_fn)(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                               void *data);
/* A run-time input of the tile's graph, filled anew for each tile. A builder. */
FV_API fv_tensor *fv_crop_position_input(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape,
                                         fv_position_fn fill, int64_t argument);

/* ---- The descriptor ---- */

/* Traits, for `flags`. Ask for these with fv_node_has(), and not for a type's name. */
enum {
    FV_OP_ELEMENTWISE = 1 << 0, /* output i depends on element i of each input, broadcast from the last axis */
    FV_OP_VIEW = 1 << 1,        /* output 0 is the bytes of input 0: it needs no kernel */
    FV_OP_DYNAMIC = 1 << 2,     /* output shapes are found by running: infer gives types, the kernel allocates */
    FV_OP_PRIVATE = 1 << 3,     /* made by a rewrite: neither listed, imported nor exported */
    FV_OP_SOURCE = 1 << 4,      /* one of the next two */
    FV_OP_INPUT = 1 << 7,       /* an input of the graph */
    FV_OP_PRODUCER = 1 << 8,    /* weights or another constant */
    FV_OP_UNKNOWN = 1 << 5,     /* a placeholder, imported before any plugin registered the type */
    FV_OP_STATISTIC = 1 << 6,   /* normalises by statistics over whole axes: tiling expands it to reach them */
    FV_OP_ACTIVATION = 1 << 9,  /* an elementwise nonlinearity of input 0; any other inputs are its coefficients */
    FV_OP_CAST = 1 << 10,       /* the values of input 0 in another element type */
    FV_OP_SELECTION = 1 << 11,  /* outputs are some of the elements of input 0, chosen by their places */
    FV_OP_JOIN = 1 << 12,       /* the inputs, one after another along the attribute `axis` */
    FV_OP_INTEGER = 1 << 13,    /* sums products of 8-bit integers */

    /* Each of the rest promises a function of <fovea/geometry.h>, and so is for built-in types only. */
    FV_OP_WINDOW = 1 << 14,        /* fv_node_window() */
    FV_OP_CONVOLUTION = 1 << 15,   /* a window with filters */
    FV_OP_POOL = 1 << 16,          /* a window without, in which each channel keeps to itself */
    FV_OP_SPREADS = 1 << 17,       /* a window that lies in the output, as in ConvTranspose */
    FV_OP_PRODUCT = 1 << 18,       /* fv_node_product() */
    FV_OP_REDUCTION = 1 << 19,     /* one result for all the elements along fv_node_reduced_axes() */
    FV_OP_NORMALIZATION = 1 << 20, /* scales input 0 by statistics along fv_node_reduced_axes() */
    FV_OP_GROUPED = 1 << 21,       /* a normalisation of each channel, or each group of them, in each sample */
    FV_OP_TRANSPOSITION = 1 << 22, /* fv_node_permutation() */
    FV_OP_SLICE = 1 << 23,         /* a selection by fv_node_slice() */
    FV_OP_QUANTIZES = 1 << 24,     /* from real numbers to integers, by fv_node_quantization() */
    FV_OP_DEQUANTIZES = 1 << 25,   /* and back */
    FV_OP_RECURRENT = 1 << 26,     /* fv_node_recurrence() */
    FV_OP_FUSED = 1 << 27,         /* one of the operators of <fovea/lower.h> */
};

enum { FV_MOST_STATES = 4 };

/* How a node goes on where it left off: run on the pieces of a sequence in turn, with each state fed back, it gives the
 * pieces of output 0. The first piece takes the node's own initial states, connected or not. */
typedef struct fv_continuation {
    int64_t input_axis, output_axis; /* of time, in input 0 and in output 0 */
    int64_t state_count;
    struct {
        int output, input; /* the port that gives the last state, and the one that takes it back in the same shape */
    } states[FV_MOST_STATES];
} fv_continuation;

/* A type needs `infer` or `expand`. Every hook but `infer` sees a node whose shapes are known. */
struct fv_operator_type {
    size_t struct_size;
    const char *name;
    const char *domain; /* in ONNX; NULL for the standard one */
    const char *doc;
    const fv_port *inputs, *outputs;
    const fv_attr *attrs;
    size_t attr_count;
    const void *defaults;
    uint64_t flags;
    const void *family; /* for hooks that several types share */

    /* Checks the node and calls fv_set_output() for each output. The core has checked that required ports are
     * connected and their element types; every input has a shape, and every static input a value. */
    fv_status (*infer)(fv_node *node);

    /* Builds the same computation from simpler operators, in `graph`, on `inputs`, and fills the `outputs` that are
     * used. It serves wherever a backend has no kernel for the node, and in place of a missing `infer`, `field` or
     * `crop`. FV_ERROR_UNSUPPORTED says that this node has no such form. */
    fv_status (*expand)(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);

    /* The box of each input that a box of the outputs reads. `inputs` arrive whole, so set only the local axes.
     * Leave clipping to the core: spans may reach outside the input. To measure a stride the core also asks about
     * spans far past the output's end: answer as in the interior. With this hook all outputs have one rank, and an
     * output shorter than the first on some axis is computed whole there. NULL: all of every input is read. */
    void (*field)(const fv_node *node, const fv_region *output, fv_region inputs[]);

    /* For a `crop` that cannot compute just any box from just its field. It may widen `output` (the executor cuts off
     * the excess), and sets `inputs` as `field` does. Crops with equal extents and equal `phase` on each output axis
     * must build the same nodes, so put there what else they depend on, such as the leading pad, but never the
     * position. NULL: `field` serves, and the phase is 0. */
    void (*cover)(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]);

    /* Builds the nodes that compute one box. NULL: the node is only ever computed whole. */
    fv_status (*crop)(const fv_crop *crop);

    /* For a reduction of input 0 that can be done in parts: sets a bit for each axis that it reduces, and returns how
     * the parts merge, or 0 if this node's cannot. The parts are computed by `crop`, on less than the whole axis. */
    fv_merge (*reduction)(const fv_node *node, uint32_t *axes);

    /* Builds the node for data in another order of axes, where axis i is the node's axis order[i]. `inputs` holds the
     * data inputs so transposed, broadcast ones included; static ones come unchanged. The outputs come out in the
     * same order. Returns FV_ERROR_UNSUPPORTED if it cannot. Elementwise types need none. */
    fv_status (*permute)(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]);

    /* NULL: one operation for each output element, and none for a view. */
    double (*arithmetic)(const fv_node *node);

    /* In place of `field`, for a type whose outputs each read a part of their own. Tiling expands such a node. */
    void (*field_of_output)(const fv_node *node, int output, const fv_region *region, fv_region inputs[]);

    /* For a recurrent type: fills `how`, or returns false if this node cannot be continued. NULL: none can. */
    bool (*continuation)(const fv_node *node, fv_continuation *how);

    /* For a layer with weights: their axis that runs over the output's channels or columns, from the end if it is
     * negative. It needs no shapes. NULL: the first. */
    int64_t (*filter_axis)(const fv_node *node);

    size_t attr_tag; /* tells its struct of attributes from others; FV_ATTR_TABLE sets it */
};

#define FV_OPERATOR_TYPE(...) FV_SIZED(fv_operator_type, __VA_ARGS__)

/* The descriptor of the port with that index, repeats included; NULL if there is none. */
FV_API const fv_port *fv_operator_type_input(const fv_operator_type *type, int index);
FV_API const fv_port *fv_operator_type_output(const fv_operator_type *type, int index);

/* ---- For hooks and kernels ---- */

/* Whether its type has any of the traits. False for a NULL node. */
FV_API bool fv_node_has(const fv_node *node, uint64_t traits);

/* NULL or FV_NO_DTYPE for an unconnected input; fv_input_data() also where the value is not a constant. */
FV_API const fv_shape *fv_input_shape(const fv_node *node, int index);
FV_API fv_dtype fv_input_dtype(const fv_node *node, int index);
FV_API const void *fv_input_data(const fv_node *node, int index);
/* As fv_tensor_has_data(): to ask whether weights are constant, without fetching them. */
FV_API bool fv_input_has_data(const fv_node *node, int index);
FV_API const fv_shape *fv_output_shape(const fv_node *node, int index);
FV_API fv_dtype fv_output_dtype(const fv_node *node, int index);
/* As fv_tensor_is_used(). */
FV_API bool fv_output_used(const fv_node *node, int index);

/* In `infer`. Refuses a bad index, a negative extent and a size that overflows. `shape` is NULL for a dynamic operator.
 */
FV_API fv_status fv_set_output(fv_node *node, int index, fv_dtype dtype, const fv_shape *shape);
/* Counts a negative `axis` from the end, and refuses one outside the rank. */
FV_API fv_status fv_resolve_axis(int64_t axis, int64_t rank, int64_t *resolved);
/* Widens `shape` so that `other` broadcasts to it. Refuses two that do not fit. */
FV_API fv_status fv_broadcast(fv_shape *shape, const fv_shape *other);

/* Ready-made hooks: output 0 is like input 0; every input broadcasts; the same node serves on the boxes. */
FV_API fv_status fv_infer_like_input(fv_node *node);
FV_API void fv_field_elementwise(const fv_node *node, const fv_region *output, fv_region inputs[]);
FV_API fv_status fv_crop_aligned(const fv_crop *crop);

/* Fills `outputs` with the outputs of the node that made `first`, a builder's result; returns the graph's status. */
FV_API fv_status fv_take_outputs(const fv_graph *graph, const fv_tensor *first, int count, fv_tensor *outputs[]);
/* A builder: `box` of `x`, by a Slice unless that is all of it. */
FV_API fv_tensor *fv_cut(fv_graph *graph, fv_tensor *x, const fv_region *box);
/* Replaces a node of an inferred graph by its expansion, and destroys it. FV_ERROR_UNSUPPORTED if it has none. A
 * failure leaves the graph as it was. */
FV_API fv_status fv_node_expand(fv_node *node);

FV_END_DECLS
#endif
