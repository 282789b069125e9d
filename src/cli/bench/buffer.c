#include "cli/bench/buffer.h"

#include "cli/problem.h"

#include <stdlib.h>
#include <string.h>

int buffer_grow(struct buffer *buffer, size_t size)
{
	void *larger;
	if (size <= buffer->size)
		return 0;
	if (posix_memalign(&larger, BUFFER_ALIGNMENT, size) != 0)
		return fail("no memory for a buffer of %zu bytes", size);
	free(buffer->bytes);
	/* Touch every page now, so that no page fault falls inside a measurement. */
	*buffer = (struct buffer){ .bytes = memset(larger, BUFFER_FILLER, size), .size = size };
	return 0;
}
