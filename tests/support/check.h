/* cmocka's assertions, and two for calls that set errno. The runner makes them all usable in any thread or child. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Fails the case if the call's result is negative, and otherwise returns the result. */
#define assert_ok(call) check_ok((long)(call), #call, __FILE__, __LINE__)
/* Fails the case unless the call returns -1 with this errno. */
#define assert_fails(call, error) check_fails((long)(call), (error), #call, __FILE__, __LINE__)

int check_ok(long result, const char *call, const char *file, int line);
void check_fails(long result, int error, const char *call, const char *file, int line);
