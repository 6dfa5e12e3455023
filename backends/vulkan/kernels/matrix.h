/* Cooperative 16x16 matrices of SPV_KHR_cooperative_matrix, with float32 sums. The operands are float16 where PIECES is
 * 1, and bfloat16 where it is 3. Memory is addressed in uvec4, which hold eight operands or four sums, and the shared
 * memory is called `tile`.
 *
 * They are declared by their numbers, since the glslc of Debian 12 knows only NVIDIA's older extension. That one does
 * not tell a left operand from a right one, so the driver transposes the right one again for every product. */
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

/* That compiler cannot make a type an operand, so a number stands for it until vulkan_link_matrices() runs: the width,
 * or 0 for bfloat16. Constants with names become operands by reference, as the others must be. */
const int MATRIX_EDGE = 16, USE_LEFT = 0, USE_RIGHT = 1, USE_SUMS = 2;
#define MATRIX(width, use)                                                                                             \
    spirv_type(extensions = ["SPV_KHR_cooperative_matrix"], capabilities = [6022], id = 4456, width, gl_ScopeSubgroup, \
               MATRIX_EDGE, MATRIX_EDGE, use)
#if PIECES == 1
#define OPERAND(use) MATRIX(16, use)
#else
#define OPERAND(use)                                                                                                   \
    spirv_type(extensions = ["SPV_KHR_bfloat16"], capabilities = [ 5116, 5118 ], id = 4456, 0, gl_ScopeSubgroup,       \
               MATRIX_EDGE, MATRIX_EDGE, use)
#endif
#define LEFT_MATRIX OPERAND(USE_LEFT)
#define RIGHT_MATRIX OPERAND(USE_RIGHT)
#define SUM_MATRIX MATRIX(32, USE_SUMS)

#define OP_CONSTRUCT spirv_instruction(id = 80)
#define OP_ADD spirv_instruction(id = 129)
#define OP_LOAD spirv_instruction(id = 4457)
#define OP_STORE spirv_instruction(id = 4458)
#define OP_MULTIPLY_ADD spirv_instruction(id = 4459)
#define FIRST spirv_by_reference uvec4 first
#define SHARING spirv_literal int access, int scope

OP_CONSTRUCT SUM_MATRIX equal_sums(float value);
OP_ADD SUM_MATRIX add_sums(SUM_MATRIX a, SUM_MATRIX b);
OP_LOAD LEFT_MATRIX load_left(FIRST, int order, int pitch, SHARING);
OP_LOAD RIGHT_MATRIX load_right(FIRST, int order, int pitch, SHARING);
OP_STORE void store_sums(FIRST, SUM_MATRIX sums, int order, int pitch, SHARING);
OP_MULTIPLY_ADD SUM_MATRIX multiply_add(LEFT_MATRIX left, RIGHT_MATRIX right, SUM_MATRIX sums);

#define BY_ROWS 0
#define BY_COLUMNS 1
/* For SHARING: NonPrivatePointer, with MakePointerVisible or MakePointerAvailable. */
#define FROM_WORKGROUP 0x30, gl_ScopeWorkgroup
#define TO_WORKGROUP 0x28, gl_ScopeWorkgroup

#define LOAD_LEFT(at, pitch) load_left(tile[at], BY_ROWS, pitch, FROM_WORKGROUP)
#define LOAD_RIGHT(at, order, pitch) load_right(tile[at], order, pitch, FROM_WORKGROUP)
#define STORE_SUMS(at, sums, pitch) store_sums(tile[at], sums, BY_ROWS, pitch, TO_WORKGROUP)
#define PACK_HALVES(pair) packFloat2x16(f16vec2(pair))
#define SUBGROUP int(gl_SubgroupID & 31u) /* the masks tell the compiler that these are not negative */
#define SUBGROUP_LANE int(gl_SubgroupInvocationID & 31u)
#define SUBGROUP_BARRIER()                                                                                             \
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease)
