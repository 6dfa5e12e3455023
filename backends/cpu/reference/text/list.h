/* The families of this folder, a line each. */
FAMILY(split)
FAMILY(strings)
FAMILY(words)
#ifdef CPU_HAS_PCRE2
FAMILY(patterns)
#endif
