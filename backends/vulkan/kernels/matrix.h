/* Cooperative 16x16 matrices, in the KHR or the NV spelling: float16 operands and float32 sums. Memory is addressed in
 * uvec4, which hold eight operands or four sums. */
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

#ifdef COOPERATIVE_KHR
#extension GL_KHR_cooperative_matrix : require
#define LEFT_MATRIX coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define RIGHT_MATRIX coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define SUM_MATRIX coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define LOAD_LEFT coopMatLoad
#define LOAD_RIGHT coopMatLoad
#define STORE_SUMS coopMatStore
#define MULTIPLY_ADD coopMatMulAdd
#else
#extension GL_NV_cooperative_matrix : require
#define LEFT_MATRIX fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>
#define RIGHT_MATRIX LEFT_MATRIX
#define SUM_MATRIX fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>
#define BY_ROWS false
#define BY_COLUMNS true
#define LOAD_LEFT coopMatLoadNV
#define LOAD_RIGHT coopMatLoadNV
#define STORE_SUMS coopMatStoreNV
#define MULTIPLY_ADD coopMatMulAddNV
#endif

#define ZERO_SUMS SUM_MATRIX(0.0f)
#define SUBGROUP int(gl_SubgroupID)
