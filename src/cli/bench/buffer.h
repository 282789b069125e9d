/* A page-aligned heap buffer for the data that a test sends and receives. */
#pragma once

#include <stddef.h>

enum { BUFFER_ALIGNMENT = 4096, BUFFER_FILLER = 0x5a };

struct buffer {
	unsigned char *bytes; /* the owner calls free() on this */
	size_t size;
};

/* Grows the buffer to at least `size` bytes. Growing discards the contents. */
int buffer_grow(struct buffer *buffer, size_t size);
