/* The kernel dialect in OpenCL C 1.2. The build defines THREADS and CONSTANT_0 onwards. */

#define PASTE(a, b) a##b
#define STRUCT(name) typedef struct name name; struct name
#define CONSTANT(index, name) enum { name = PASTE(CONSTANT_, index) }
#define PARAMS(type) typedef type kernel_params
#define SHARED(members) typedef struct __attribute__((aligned(16))) { members } kernel_shared
#define NO_SHARED SHARED(int unused;)
#define LOCAL (*local_memory)

/* Oclgrind cannot run what inlining leaves behind, and PoCL is slow to compile it, so tests may make this `static`. */
#ifndef FUNCTION
#define FUNCTION static inline __attribute__((always_inline))
#endif

/* A buffer arrives as its whole allocation and an offset, since sub-buffers may not overlap. */
#define SLOTS __global uchar *slot_0, __global uchar *slot_1, __global uchar *slot_2, __global uchar *slot_3, \
              __global uchar *slot_4, __global uchar *slot_5, __global uchar *slot_6, __global uchar *slot_7
#define CONTEXT const kernel_params p, __local kernel_shared *local_memory, SLOTS
#define PASS p, local_memory, slot_0, slot_1, slot_2, slot_3, slot_4, slot_5, slot_6, slot_7

/* The same, with the first INPUT_SLOTS restricted. That name is left as it is in a kernel that does not define it. */
#define PASTE_EXPANDED(a, b) PASTE(a, b)
#define QUALIFIED(a, b, c, d, e) \
    __global uchar *a slot_0, __global uchar *b slot_1, __global uchar *c slot_2, __global uchar *d slot_3, \
    __global uchar *e slot_4, __global uchar *slot_5, __global uchar *slot_6, __global uchar *slot_7
#define SLOTS_INPUT_SLOTS SLOTS
#define SLOTS_1 QUALIFIED(restrict, , , , )
#define SLOTS_2 QUALIFIED(restrict, restrict, , , )
#define SLOTS_3 QUALIFIED(restrict, restrict, restrict, , )
#define SLOTS_4 QUALIFIED(restrict, restrict, restrict, restrict, )
#define SLOTS_5 QUALIFIED(restrict, restrict, restrict, restrict, restrict)

/* Grids are never folded here, and PoCL miscompiles a kernel that may return before a barrier. */
#define IS_EXCESS_GROUP(condition) false
/* PoCL 5 likewise miscompiles a loop with barriers that some workgroups may skip. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define LOOP_IS_ENTERED(condition) __builtin_assume(condition)
#endif

#define KERNEL \
    FUNCTION void kernel_body(CONTEXT); \
    typedef struct { \
        ulong offsets[8]; \
        union { \
            kernel_params params; \
            int words[32]; \
        } padded; \
    } kernel_arguments; \
    __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) \
    void run(PASTE_EXPANDED(SLOTS_, INPUT_SLOTS), const kernel_arguments given) { \
        __local kernel_shared memory; \
        kernel_body(given.padded.params, &memory, slot_0 + given.offsets[0], slot_1 + given.offsets[1], \
                    slot_2 + given.offsets[2], slot_3 + given.offsets[3], slot_4 + given.offsets[4], \
                    slot_5 + given.offsets[5], slot_6 + given.offsets[6], slot_7 + given.offsets[7]); \
    } \
    FUNCTION void kernel_body(CONTEXT)

typedef long int64_t;
typedef ulong uint64_t;
typedef float2 vec2;
typedef float4 vec4;
typedef int4 ivec4;
typedef uint4 uvec4;

#define INT(x) ((int)(x))
#define UINT(x) ((uint)(x))
#define FLOAT(x) ((float)(x))
#define INT64(x) ((long)(x))
#define UINT64(x) ((ulong)(x))
#define FLOAT_BITS(x) as_uint(x)
#define BITS_FLOAT(x) as_float(x)
#define TO_I8(x) ((char)(x))
#define TO_U8(x) ((uchar)(x))
#define TO_U16(x) ((ushort)(x))

#define VEC2(x, y) ((float2)(x, y))
#define VEC4(x, y, z, w) ((float4)(x, y, z, w))
#define IVEC4(x, y, z, w) ((int4)(x, y, z, w))
#define SPLAT4(x) ((float4)(x))

#define VIEW(type, slot) ((__global type *)PASTE(slot_, slot))
#define F32(slot) VIEW(float, slot)
#define COHERENT_F32(slot) F32(slot)
#define F32X2(slot) VIEW(float2, slot)
#define F32X4(slot) VIEW(float4, slot)
#define I32(slot) VIEW(int, slot)
#define I32X4(slot) VIEW(int4, slot)
#define U32(slot) VIEW(uint, slot)
#define U32X4(slot) VIEW(uint4, slot)
#define I64(slot) VIEW(long, slot)
#define I8(slot) VIEW(char, slot)
#define U8(slot) VIEW(uchar, slot)
#define U16(slot) VIEW(ushort, slot)
#define LOAD_F16(slot, i) vload_half(i, VIEW(half, slot))
#define LOAD_F16X4(slot, i) vloada_half4(i, VIEW(half, slot))
#define STORE_F16(slot, i, x) vstore_half_rte(x, i, VIEW(half, slot))
#define STORE_F16X4(slot, i, x) vstorea_half4_rte(x, i, VIEW(half, slot))
#define ATOMIC_MAX(slot, i, x) atomic_max(I32(slot) + (i), x)

#define THREAD ((int)get_local_id(0))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define GROUP_Z ((int)get_group_id(2))
#define GROUPS_X ((int)get_num_groups(0))

#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define BUFFER_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define EXACT
#define UNROLL _Pragma("unroll")

#define MULHI(a, b) mul_hi((uint)(a), (uint)(b))

/* The accuracy of native functions is the vendor's choice; NVIDIA's is known to be within a few ulp. */
#ifdef __NV_CL_C_VERSION
#define FAST_EXP(x) native_exp(x)
#define FAST_DIVIDE(a, b) native_divide(a, b)
#else
#define FAST_EXP(x) exp(x)
#define FAST_DIVIDE(a, b) ((a) / (b))
#endif

#define DOT_BYTES(a, b, sum) dot_bytes(a, b, sum)
FUNCTION int dot_bytes(int a, int b, int sum) {
#if NVIDIA_CAPABILITY >= 61
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return (uint)sum + (uint)(products.x + products.y + products.z + products.w);
#endif
}
