/* Heap memory for a test's data. */
#pragma once

#include <stddef.h>

enum { BUFFER_ALIGNMENT = 4096, BUFFER_FILLER = 0x5a };

struct buffer {
	unsigned char *bytes; /* for free() */
	size_t size;
};

/* Makes it at least so large, without keeping what it held. */
int buffer_grow(struct buffer *buffer, size_t size);
