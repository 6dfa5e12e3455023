/* Cooperative 16x16 matrices of SPV_KHR_cooperative_matrix, with float32 sums. The operands are float16, or bfloat16
 * where PIECES is 3. With BYTES each stands for two signed bytes along the depth, and the sums are int32. Memory is
 * addressed in uvec4, which hold eight operands or four sums, and the shared memory is called `tile`.
 *
 * They are declared by their numbers, since the glslc of Debian 12 knows only NVIDIA's older extension. That one does
 * not tell a left operand from a right one, so the driver transposes the right one again for every product. */
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#ifdef BYTES
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif

/* That compiler cannot make a type an operand, so a number stands for it until vulkan_link_matrices() runs: the bytes
 * of a float, 0 for bfloat16, or 8 plus the bytes of an integer. Constants with names become operands by reference, as
 * the others must be. */
const int MATRIX_EDGE = 16, BYTE_DEPTH = 32, USE_LEFT = 0, USE_RIGHT = 1, USE_SUMS = 2;
#define MATRIX(type, rows, columns, use)                                                                               \
    spirv_type(extensions = ["SPV_KHR_cooperative_matrix"], capabilities = [6022], id = 4456, type, gl_ScopeSubgroup,  \
               rows, columns, use)
#if defined BYTES
#define LEFT_MATRIX spirv_type(capabilities = [39], id = 4456, 9, gl_ScopeSubgroup, MATRIX_EDGE, BYTE_DEPTH, USE_LEFT)
#define RIGHT_MATRIX MATRIX(9, BYTE_DEPTH, MATRIX_EDGE, USE_RIGHT)
#define SUM_MATRIX MATRIX(12, MATRIX_EDGE, MATRIX_EDGE, USE_SUMS)
#else
#if PIECES == 3
#define OPERAND(use)                                                                                                   \
    spirv_type(extensions = ["SPV_KHR_bfloat16"], capabilities = [ 5116, 5118 ], id = 4456, 0, gl_ScopeSubgroup,       \
               MATRIX_EDGE, MATRIX_EDGE, use)
#else
#define OPERAND(use) MATRIX(2, MATRIX_EDGE, MATRIX_EDGE, use)
#endif
#define LEFT_MATRIX OPERAND(USE_LEFT)
#define RIGHT_MATRIX OPERAND(USE_RIGHT)
#define SUM_MATRIX MATRIX(4, MATRIX_EDGE, MATRIX_EDGE, USE_SUMS)
#endif

#define OP_CONSTRUCT spirv_instruction(id = 80)
#define OP_INSERT spirv_instruction(id = 82)
#define OP_REINTERPRET spirv_instruction(id = 124)
#define OP_ADD spirv_instruction(id = 129)
#define OP_SCALE spirv_instruction(id = 143)
#define OP_LOAD spirv_instruction(id = 4457)
#define OP_STORE spirv_instruction(id = 4458)
#define OP_MULTIPLY_ADD spirv_instruction(id = 4459)
#define FIRST spirv_by_reference uvec4 first
#define SHARING spirv_literal int access, int scope

OP_LOAD LEFT_MATRIX load_left(FIRST, int order, int pitch, SHARING);
OP_LOAD RIGHT_MATRIX load_right(FIRST, int order, int pitch, SHARING);
OP_STORE void store_sums(FIRST, SUM_MATRIX sums, int order, int pitch, SHARING);
#ifdef BYTES
OP_CONSTRUCT SUM_MATRIX equal_sums(int value);
OP_MULTIPLY_ADD SUM_MATRIX multiply_integers(LEFT_MATRIX left, RIGHT_MATRIX right, SUM_MATRIX sums,
                                             spirv_literal int signs);
#define multiply_add(left, right, sums) multiply_integers(left, right, sums, 15)
#define NO_SUMS equal_sums(0)
#else
OP_CONSTRUCT SUM_MATRIX equal_sums(float value);
OP_ADD SUM_MATRIX add_sums(SUM_MATRIX a, SUM_MATRIX b);
OP_MULTIPLY_ADD SUM_MATRIX multiply_add(LEFT_MATRIX left, RIGHT_MATRIX right, SUM_MATRIX sums);
#define NO_SUMS equal_sums(0.0f)
#endif

#if PIECES == 2
spirv_execution_mode(capabilities = [4464], 4459, 16); /* DenormPreserve */
OP_SCALE RIGHT_MATRIX scale_right(RIGHT_MATRIX right, float16_t factor);
#define SCALE_RIGHT(right, factor) scale_right(right, float16_t(factor))
#endif

/* ADOPT_RIGHT(right, words) gives a matrix the lane's own elements, in the order of their bytes. */
#ifdef BYTES
OP_CONSTRUCT RIGHT_MATRIX equal_right(int8_t value);
OP_INSERT RIGHT_MATRIX insert(int8_t value, RIGHT_MATRIX right, spirv_literal int index);
#define INSERT_TWO(right, two, at) insert((two).y, insert((two).x, right, at), (at) + 1)
#define INSERT_WORD(right, word, i)                                                                                    \
    INSERT_TWO(INSERT_TWO(right, unpack8(int(word)).xy, 4 * (i)), unpack8(int(word)).zw, 4 * (i) + 2)
#define NO_RIGHT equal_right(int8_t(0))
#else
#define HALF_MATRIX MATRIX(2, MATRIX_EDGE, MATRIX_EDGE, USE_RIGHT)
OP_CONSTRUCT HALF_MATRIX equal_right(float16_t value);
OP_INSERT HALF_MATRIX insert(float16_t value, HALF_MATRIX right, spirv_literal int index);
#define INSERT_WORD(right, word, i)                                                                                    \
    insert(unpackFloat2x16(word).y, insert(unpackFloat2x16(word).x, right, 2 * (i)), 2 * (i) + 1)
#define NO_RIGHT equal_right(float16_t(0))
#endif
#define OF_WORDS(words)                                                                                                \
    INSERT_WORD(INSERT_WORD(INSERT_WORD(INSERT_WORD(NO_RIGHT, (words).x, 0), (words).y, 1), (words).z, 2), (words).w, 3)
#if PIECES == 3
OP_REINTERPRET RIGHT_MATRIX as_bfloats(HALF_MATRIX right);
#define ADOPT_RIGHT(right, words) right = as_bfloats(OF_WORDS(words))
#else
#define ADOPT_RIGHT(right, words) right = OF_WORDS(words)
#endif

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
