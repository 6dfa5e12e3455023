fovea_test(cpu_tuned)
