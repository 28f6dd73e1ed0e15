/* For a file of plain loops that the compiler should turn into vector code. It must be included first. */
#if defined(__clang__)
#define VECTOR_LOOP _Pragma("clang loop vectorize(enable)")
#pragma clang diagnostic ignored "-Wpass-failed" /* Under a sanitizer the loops stay scalar. */
#elif defined(__GNUC__)
#define VECTOR_LOOP _Pragma("GCC unroll 2")
#pragma GCC optimize("tree-vectorize")
#else
#define VECTOR_LOOP
#endif
