/* The dialect of NAME.kernel files: what GLSL and OpenCL C have in common, and macros over the rest. Each backend puts
 * its prelude, then this file, before a kernel; the host includes this file for the structs of parameters.
 *
 *     #include "scale.h"             STRUCT(scale_params) { int count; float factor; };  only int, uint and float
 *     #define X 0                    slots, in the order of gpu_dispatch.buffers
 *     #define Y 1
 *     #define INPUT_SLOTS 1          optional, up to 5: so many slots are only read, and overlap none that is written
 *     CONSTANT(0, TYPE);             gpu_program.constants[0], an int that may size arrays; so may THREADS
 *     #define ROWS (THREADS / 4)     derive constants with macros, never test them with #if
 *     PARAMS(scale_params);          read as p.count
 *     SHARED(float tile[ROWS];);     read as LOCAL.tile[i]; or NO_SHARED; one declarator to a statement
 *     FUNCTION float fetch(CONTEXT, int i) { return LOAD(X, TYPE, i) * p.factor; }
 *     KERNEL { if (FLAT_THREAD < p.count) STORE(Y, TYPE, FLAT_THREAD, fetch(PASS, FLAT_THREAD)); }
 *
 * A function that touches buffers, `p` or LOCAL takes CONTEXT, is given PASS, and comes after PARAMS and SHARED.
 * There are no pointers, casts, array arguments, initialiser lists or integers as conditions. Write floats as 1.0f.
 * Every thread of a workgroup must reach each BARRIER(). A prelude defines:
 *
 * Types        int uint float bool int64_t uint64_t vec2 vec4 ivec4 uvec4; components are .x .y .z .w
 * Conversions  INT(x) UINT(x) FLOAT(x) INT64(x) UINT64(x) FLOAT_BITS(x) BITS_FLOAT(x), the bits being a uint
 * Vectors      VEC2(x, y) VEC4(x, y, z, w) IVEC4(x, y, z, w) SPLAT4(x)
 * Buffers      F32(slot)[i], and likewise F32X2 F32X4 I32 I32X4 U32 U32X4 I64 I8 U8 U16, with i in those units.
 *              Read narrow ones through INT(), and write them through TO_I8(x) TO_U8(x) TO_U16(x).
 *              LOAD_F16(slot, i) STORE_F16(slot, i, x) LOAD_F16X4(slot, i) STORE_F16X4(slot, i, x), as float and vec4;
 *              stores round to nearest even. ATOMIC_MAX(slot, i, x) raises I32(slot)[i] to x.
 * Position     THREAD GROUP_X GROUP_Y GROUP_Z GROUPS_X, all int
 * Control      BARRIER() for LOCAL; BUFFER_BARRIER() also for what the workgroup shares through COHERENT_F32(slot)[i];
 *              UNROLL before a `for`; EXACT before a variable whose arithmetic must keep its order
 * Arithmetic   fabs rint rsqrt MULHI(uint, uint), and the common fma min max clamp floor ceil sqrt exp exp2 log log2
 *              pow sin cos dot isnan isinf, whose arguments all have one type; FAST_EXP(x) FAST_DIVIDE(a, b).
 *              Optionally DOT_BYTES(a, b, sum), which adds the products of the four signed bytes of two ints.
 *              / and % are for operands that are not negative. */
#ifndef FOVEA_GPU_DIALECT_H
#define FOVEA_GPU_DIALECT_H

/* Values of gpu_device.fault. */
#define FAULT_INDEX 1
#define FAULT_LENGTH 2
#define FAULT_REGION 3

/* lavapipe silently ends a thread's loops after 65,535 turns in all, and on other devices a watchdog ends long ones. So
 * an operator cuts longer work into parts, or into launches whose first parameter counts them. */
#define MOST_TURNS 16384

#ifndef KERNEL
#define STRUCT(name)                                                                                                   \
    typedef struct name name;                                                                                          \
    struct name
typedef unsigned int uint;
#define SHARED_FUNCTION static inline /* for one that the host calls too */
#else
#define SHARED_FUNCTION FUNCTION

/* fv_dtype */
#define TYPE_F32 1
#define TYPE_U8 2
#define TYPE_I8 3
#define TYPE_I32 6
#define TYPE_I64 7
#define TYPE_BOOL 9
#define TYPE_F16 10

#define FLAT_GROUP (GROUP_Y * GROUPS_X + GROUP_X)
#ifndef IS_EXCESS_GROUP
#define IS_EXCESS_GROUP(condition) (condition) /* wraps the only test on which a kernel may return before a barrier */
#endif
#ifndef LOOP_IS_ENTERED
#define LOOP_IS_ENTERED(condition)                                                                                     \
    (condition) /* a promise about a loop with barriers, whose bounds vary by workgroup */
#endif
#define FLAT_THREAD (FLAT_GROUP * THREADS + THREAD)

/* A value that the host may fix with a constant, giving it plus one, or leave to a parameter, giving 0. */
#define SETTLED(constant, parameter) ((constant) != 0 ? (constant)-1 : (parameter))

#define POSITIVE_INFINITY BITS_FLOAT(0x7f800000u)
#define NEGATIVE_INFINITY BITS_FLOAT(0xff800000u)
#define NOT_A_NUMBER BITS_FLOAT(0x7fc00000u)

/* Where unit i of a tensor lies, for units of so many bytes. parts.h defines it anew. */
#define AT(slot, i, unit) (i)

/* A float32 or float16 tensor, by element or by aligned group of four. `type` is a constant or a parameter. */
#define LOAD(slot, type, i) ((type) == TYPE_F16 ? LOAD_F16(slot, AT(slot, i, 2)) : F32(slot)[AT(slot, i, 4)])
#define LOAD4(slot, type, i) ((type) == TYPE_F16 ? LOAD_F16X4(slot, AT(slot, i, 8)) : F32X4(slot)[AT(slot, i, 16)])
#define STORE(slot, type, i, x)                                                                                        \
    do {                                                                                                               \
        float stored = (x);                                                                                            \
        if ((type) == TYPE_F16) STORE_F16(slot, AT(slot, i, 2), stored);                                               \
        if ((type) != TYPE_F16) F32(slot)[AT(slot, i, 4)] = stored;                                                    \
    } while (false)
#define STORE4(slot, type, i, x)                                                                                       \
    do {                                                                                                               \
        vec4 stored = (x);                                                                                             \
        if ((type) == TYPE_F16) STORE_F16X4(slot, AT(slot, i, 8), stored);                                             \
        if ((type) != TYPE_F16) F32X4(slot)[AT(slot, i, 16)] = stored;                                                 \
    } while (false)

#endif
#endif
