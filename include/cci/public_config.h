/* Macros that <cci.h> has always brought with it, and that programs use in their own headers. */
#ifndef CCI_PUBLIC_CONFIG_H
#define CCI_PUBLIC_CONFIG_H

#undef BEGIN_C_DECLS
#undef END_C_DECLS
#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#ifndef CCI_DECLSPEC
#define CCI_DECLSPEC
#endif

#endif
