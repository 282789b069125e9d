#include "actor/buffers.h"

#include "kernel.h"

#include <stdlib.h>

char *buffer(void)
{
	static _Thread_local char *bytes;
	if (!bytes && !(bytes = malloc(FLOOD_MAX + GUARD)))
		give_up("malloc");
	return bytes;
}

struct iovec *buffer_pieces(size_t size)
{
	static _Thread_local struct iovec pieces[PIECES];
	size_t first = (size + 2) / 3;
	pieces[0] = (struct iovec){ buffer(), first };
	pieces[1] = (struct iovec){ NULL, 0 };
	pieces[2] = (struct iovec){ buffer() + first, size - first };
	return pieces;
}

unsigned buffer_batch(const struct order *order, struct mmsghdr batch[2])
{
	struct iovec *pieces = buffer_pieces(order->size);
	bool is_whole = order->size < 2 || order->flags & MSG_WAITALL;
	batch[0] = (struct mmsghdr){ .msg_hdr = { .msg_iov = pieces, .msg_iovlen = is_whole ? PIECES : 1 } };
	batch[1] = (struct mmsghdr){ .msg_hdr = { .msg_iov = pieces + 1, .msg_iovlen = PIECES - 1 } };
	return is_whole ? 1 : 2;
}

long batch_total(struct outcome *outcome, const struct mmsghdr *batch, int count)
{
	long total = 0;
	for (int i = 0; i < count; i++) {
		total += batch[i].msg_len;
		digest(outcome, &batch[i].msg_len, sizeof batch[i].msg_len);
	}
	return count < 0 ? -1 : total;
}

void digest(struct outcome *outcome, const void *data, size_t size)
{
	uint32_t sum = outcome->digest;
	for (size_t i = 0; i < size; i++)
		sum = (sum + 1 + ((const unsigned char *)data)[i]) * 16777619;
	outcome->digest = sum;
}
