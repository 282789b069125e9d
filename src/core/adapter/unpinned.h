/* Reaching the program's memory without trusting that it is still mapped. The device pins nothing, so a program can
 * unmap a region that a peer goes on to use. These need no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Faults the pages in, as pinning does. Returns 0; -EFAULT if they are not all mapped with those rights; or -ENOMEM. */
int unpinned_fault_in(void *base, size_t size, bool is_written);
/* As memcpy, but leaves out what is not mapped. */
void unpinned_copy(char *to, const char *from, size_t size);
/* As store_last_byte_last, but returns false rather than crash. */
bool unpinned_write(char *to, const char *from, size_t size);
