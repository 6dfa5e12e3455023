GPU_TABLE(attention)
GPU_TABLE(products)
