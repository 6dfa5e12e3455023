/* The families of this folder, a line each. */
FAMILY(fused_copy)
FAMILY(fused_products)
FAMILY(fused_windows)
FAMILY(fused_attention)
