/* VK_KHR_cooperative_matrix, for a compiler and headers that may be older than it; see kernels/matrix.h. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

enum { MATRIX_PROPERTIES = 1000506001, COMPONENT_FLOAT16 = 0, COMPONENT_FLOAT32 = 1, SCOPE_SUBGROUP = 3 };
enum { COMPONENT_INT8 = 3, COMPONENT_INT32 = 5, COMPONENT_BFLOAT16 = 1000141000, MATRIX_EDGE = 16 };

/* VkCooperativeMatrixPropertiesKHR */
typedef struct matrix_product {
    VkStructureType type;
    void *next;
    uint32_t rows, columns, depth;
    uint32_t left, right, sums, result;
    VkBool32 saturates;
    uint32_t scope;
} matrix_product;

typedef VkResult(VKAPI_PTR *list_products)(VkPhysicalDevice physical, uint32_t *count, matrix_product *products);

/* The type of tensors that the product serves, as a set. */
static uint32_t served_type(const matrix_product *product) {
    const bool bytes = product->left == COMPONENT_INT8;
    const bool suits = product->rows == MATRIX_EDGE && product->columns == MATRIX_EDGE &&
                       product->depth == (bytes ? 2 * MATRIX_EDGE : MATRIX_EDGE) && product->left == product->right &&
                       product->sums == (bytes ? COMPONENT_INT32 : COMPONENT_FLOAT32) &&
                       product->result == product->sums && !product->saturates && product->scope == SCOPE_SUBGROUP;
    if (suits && bytes) return GPU_BYTE_TYPES;
    if (suits && product->left == COMPONENT_FLOAT16) return FV_TYPE(FV_F16);
    return suits && product->left == COMPONENT_BFLOAT16 ? FV_TYPE(FV_F32) : 0;
}

fv_status vulkan_list_matrices(VkPhysicalDevice physical, uint32_t *types) {
    const list_products list =
        (list_products)vulkan_extension_function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    uint32_t count = 0;
    *types = 0;
    if (!list) return FV_OK;
    VULKAN_TRY(list(physical, &count, NULL), "list the device's matrices");
    matrix_product *products = calloc(count + 1, sizeof *products);
    if (!products) return fv_out_of_memory();
    for (uint32_t i = 0; i < count; i++) products[i].type = (VkStructureType)MATRIX_PROPERTIES;
    const VkResult result = list(physical, &count, products);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) *types |= served_type(&products[i]);
    free(products);
    return vulkan_check(result, "list the device's matrices");
}

/* In SPIR-V, both declarations give their own id first, and then the width or the type of a component. */
enum {
    ID_BOUND = 3,
    HEADER_WORDS = 5,
    OP_TYPE_INTEGER = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_MATRIX = 4456,
    ENCODING_BFLOAT16 = 0
};
enum { INTEGERS = 8 };

static uint32_t length_of(const uint32_t *instruction) { return *instruction >> 16; }

static bool declares(const uint32_t *instruction, uint32_t number) {
    const uint32_t operation = *instruction & UINT16_MAX;
    if (operation == OP_TYPE_INTEGER) return instruction[3] && INTEGERS + instruction[2] / 8 == number;
    return operation == OP_TYPE_FLOAT && (length_of(instruction) == LINKED_WORDS ? 0 : instruction[2] / 8) == number;
}

/* Gives a matrix the type that its number stands for, and moves that before it if need be. Returns where it then is. */
static uint32_t *link_matrix(uint32_t code[], size_t *words, uint32_t *matrix) {
    uint32_t *type = code + HEADER_WORDS;
    while (type < code + *words && !declares(type, matrix[2])) type += length_of(type);
    if (type == code + *words) {
        const uint32_t bfloat16[] = {LINKED_WORDS << 16 | OP_TYPE_FLOAT, code[ID_BOUND]++, 16, ENCODING_BFLOAT16};
        memcpy(type, bfloat16, sizeof bfloat16);
        *words += LINKED_WORDS;
    }
    matrix[2] = type[1];
    if (type < matrix) return matrix;
    uint32_t declaration[LINKED_WORDS];
    const uint32_t length = length_of(type);
    memcpy(declaration, type, length * sizeof *code);
    memmove(matrix + length, matrix, (size_t)(type - matrix) * sizeof *code);
    memcpy(matrix, declaration, length * sizeof *code);
    return matrix + length;
}

bool vulkan_link_matrices(uint32_t code[], size_t *words) {
    bool any = false;
    for (uint32_t *at = code + HEADER_WORDS; at < code + *words; at += length_of(at)) {
        if ((*at & UINT16_MAX) != OP_TYPE_MATRIX) continue;
        at = link_matrix(code, words, at);
        any = true;
    }
    return any;
}
