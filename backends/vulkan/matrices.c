/* VK_KHR_cooperative_matrix, for a compiler and headers that may be older than it; see kernels/matrix.h. */
#include "backend.h"

#include <stdlib.h>

enum { MATRIX_PROPERTIES = 1000506001, COMPONENT_FLOAT16 = 0, COMPONENT_FLOAT32 = 1, SCOPE_SUBGROUP = 3 };
enum { MATRIX_EDGE = 16 };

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

static bool is_half_product(const matrix_product *product) {
    return product->rows == MATRIX_EDGE && product->columns == MATRIX_EDGE && product->depth == MATRIX_EDGE &&
           product->left == COMPONENT_FLOAT16 && product->right == COMPONENT_FLOAT16 &&
           product->sums == COMPONENT_FLOAT32 && product->result == COMPONENT_FLOAT32 && !product->saturates &&
           product->scope == SCOPE_SUBGROUP;
}

fv_status vulkan_has_half_product(VkPhysicalDevice physical, bool *found) {
    const list_products list =
        (list_products)vulkan_extension_function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    uint32_t count = 0;
    *found = false;
    if (!list) return FV_OK;
    VULKAN_TRY(list(physical, &count, NULL), "list the device's matrices");
    matrix_product *products = calloc(count + 1, sizeof *products);
    if (!products) return fv_out_of_memory();
    for (uint32_t i = 0; i < count; i++) products[i].type = (VkStructureType)MATRIX_PROPERTIES;
    const VkResult result = list(physical, &count, products);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) *found |= is_half_product(&products[i]);
    free(products);
    return vulkan_check(result, "list the device's matrices");
}

/* In SPIR-V, both declarations give their own id first, and then the width or the type of a component. */
enum { HEADER_WORDS = 5, OP_TYPE_FLOAT = 22, OP_TYPE_MATRIX = 4456 };

bool vulkan_link_matrices(uint32_t code[], size_t words) {
    uint32_t float16 = 0, float32 = 0;
    bool any = false;
    for (uint32_t *instruction = code + HEADER_WORDS; instruction < code + words; instruction += *instruction >> 16) {
        const uint32_t operation = *instruction & UINT16_MAX;
        if (operation == OP_TYPE_FLOAT) *(instruction[2] == 16 ? &float16 : &float32) = instruction[1];
        if (operation != OP_TYPE_MATRIX) continue;
        instruction[2] = instruction[2] == 16 ? float16 : float32;
        any = true;
    }
    return any;
}
