/* The dialect of the shared kernels, in GLSL; dialect.h says what each name means. */
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

/* RoundingModeRTE for 16 bits: without it a driver may truncate. */
spirv_execution_mode(capabilities = [4467], 4462, 16);
/* SignedZeroInfNanPreserve: without it a driver may assume that every number is finite. */
spirv_execution_mode(capabilities = [4466], 4461, 32);

/* The host sets every constant; these values only let arrays be declared. */
layout(local_size_x_id = 100) in;
layout(constant_id = 100) const int THREADS = 64;
#define CONSTANT(id, name) layout(constant_id = id) const int name = 64

#define STRUCT(name) struct name
#define FUNCTION
#define CONTEXT int context
#define PASS 0
#define KERNEL void main()
#define PARAMS(type) PASTE_EXPANDED(BUFFERS_, INPUT_SLOTS) layout(push_constant, std430) uniform parameters { type p; }
#define SHARED(members) struct workgroup_memory { members }; shared workgroup_memory LOCAL
#define NO_SHARED const int no_shared = 0

/* Each slot is seen through a view for each element type. */
#define VIEW(slot, access, view, type) \
    layout(binding = slot, std430) access buffer view##_block_##slot { type view##_##slot[]; };
#define VIEWS(slot, access) \
    VIEW(slot, access, f32, float) VIEW(slot, access, f32x2, vec2) VIEW(slot, access, f32x4, vec4) \
    VIEW(slot, access, i32, int) VIEW(slot, access, i32x4, ivec4) VIEW(slot, access, u32, uint) \
    VIEW(slot, access, u32x4, uvec4) VIEW(slot, access, i64, int64_t) VIEW(slot, access, i8, int8_t) \
    VIEW(slot, access, u8, uint8_t) VIEW(slot, access, u16, uint16_t) VIEW(slot, access, f16, float16_t) \
    VIEW(slot, access, f16x4, f16vec4) VIEW(slot, access coherent, coherent_f32, float)

/* By the value of INPUT_SLOTS, which is left as it is in a kernel that does not define it. */
#define READ readonly restrict
#define ANY_USE layout(std430)
#define BUFFERS(a, b, c, d, e) \
    VIEWS(0, a) VIEWS(1, b) VIEWS(2, c) VIEWS(3, d) VIEWS(4, e) VIEWS(5, ANY_USE) VIEWS(6, ANY_USE) VIEWS(7, ANY_USE)
#define BUFFERS_INPUT_SLOTS BUFFERS(ANY_USE, ANY_USE, ANY_USE, ANY_USE, ANY_USE)
#define BUFFERS_1 BUFFERS(READ, ANY_USE, ANY_USE, ANY_USE, ANY_USE)
#define BUFFERS_2 BUFFERS(READ, READ, ANY_USE, ANY_USE, ANY_USE)
#define BUFFERS_3 BUFFERS(READ, READ, READ, ANY_USE, ANY_USE)
#define BUFFERS_4 BUFFERS(READ, READ, READ, READ, ANY_USE)
#define BUFFERS_5 BUFFERS(READ, READ, READ, READ, READ)

#define PASTE(view, slot) view##slot
#define PASTE_EXPANDED(a, b) PASTE(a, b)
#define F32(slot) PASTE(f32_, slot)
#define COHERENT_F32(slot) PASTE(coherent_f32_, slot)
#define F32X2(slot) PASTE(f32x2_, slot)
#define F32X4(slot) PASTE(f32x4_, slot)
#define I32(slot) PASTE(i32_, slot)
#define I32X4(slot) PASTE(i32x4_, slot)
#define U32(slot) PASTE(u32_, slot)
#define U32X4(slot) PASTE(u32x4_, slot)
#define I64(slot) PASTE(i64_, slot)
#define I8(slot) PASTE(i8_, slot)
#define U8(slot) PASTE(u8_, slot)
#define U16(slot) PASTE(u16_, slot)
#define LOAD_F16(slot, i) float(PASTE(f16_, slot)[i])
#define LOAD_F16X4(slot, i) vec4(PASTE(f16x4_, slot)[i])
#define STORE_F16(slot, i, x) PASTE(f16_, slot)[i] = float16_t(x)
#define STORE_F16X4(slot, i, x) PASTE(f16x4_, slot)[i] = f16vec4(x)
#define ATOMIC_MAX(slot, i, x) atomicMax(I32(slot)[i], x)
#define TO_I8(x) int8_t(int(x))
#define TO_U8(x) uint8_t(uint(x))
#define TO_U16(x) uint16_t(uint(x))

#define INT(x) int(x)
#define UINT(x) uint(x)
#define FLOAT(x) float(x)
#define INT64(x) int64_t(x)
#define UINT64(x) uint64_t(x)
#define FLOAT_BITS(x) floatBitsToUint(x)
#define BITS_FLOAT(x) uintBitsToFloat(x)
#define VEC2(x, y) vec2(x, y)
#define VEC4(x, y, z, w) vec4(x, y, z, w)
#define IVEC4(x, y, z, w) ivec4(x, y, z, w)
#define SPLAT4(x) vec4(x)

#define THREAD int(gl_LocalInvocationID.x & 1023u) /* which tells the compiler that it is not negative */
#define GROUP_X int(gl_WorkGroupID.x)
#define GROUP_Y int(gl_WorkGroupID.y)
#define GROUP_Z int(gl_WorkGroupID.z)
#define GROUPS_X int(gl_NumWorkGroups.x)

#define BARRIER() barrier()
#define BUFFER_BARRIER() do { groupMemoryBarrier(); barrier(); } while (false)
#define UNROLL [[unroll]]

#define EXACT precise
#define fabs abs
#define rint roundEven
#define rsqrt inversesqrt
#define FAST_EXP(x) exp(x)
#define FAST_DIVIDE(a, b) ((a) / (b))

uint MULHI(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}
