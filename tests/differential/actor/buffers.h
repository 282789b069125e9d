/* The memory that a thread's reads and writes use, in each shape that a call takes. */
#pragma once

#include "order.h"

#include <sys/socket.h>

enum {
	PIECES = 3,
	GUARD = 16, /* bytes past a read's buffer, which must stay as they were */
};

/* Of FLOOD_MAX + GUARD bytes. */
char *buffer(void);
/* The buffer's first `size` bytes, in PIECES, of which one is empty. */
struct iovec *buffer_pieces(size_t size);
/* The same bytes as one or two messages. Returns how many. */
unsigned buffer_batch(const struct order *order, struct mmsghdr batch[2]);
/* The bytes that a batched call moved, or -1 if `count` is. */
long batch_total(struct outcome *outcome, const struct mmsghdr *batch, int count);

/* Never 0, which would stop dprintf. */
static inline char byte_at(uint64_t offset)
{
	return (char)(1 + (offset * 0x9e3779b97f4a7c15 >> 32) % 255);
}

void digest(struct outcome *outcome, const void *data, size_t size);
