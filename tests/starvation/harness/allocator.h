/* Replaces malloc for the test program, shunt's libraries and libc. It counts live blocks, and fails an allocation when
 * shortage_refuses says so. */
#pragma once

#include <stddef.h>

long live_blocks(void);
/* Leaves blocks of this size out of the count. For blocks that the library caches, in a number that depends on
 * timing. */
void ignore_blocks_of(size_t size);
