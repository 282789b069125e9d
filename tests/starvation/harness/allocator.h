/* The program's malloc, and so the libraries' and libc's own. It asks the shortage before each allocation. */
#pragma once

#include <stddef.h>

long live_blocks(void);
/* For blocks that the library keeps for reuse, in a number that depends on timing. */
void overlook_blocks_of(size_t size);
