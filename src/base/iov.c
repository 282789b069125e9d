#include "base/iov.h"

bool iov_of_vector(struct iov_cursor *out, const struct iovec *vector, size_t count)
{
	size_t total = 0;
	for (size_t i = 0; i < count; i++) {
		if (vector[i].iov_len > SSIZE_MAX - total)
			return false;
		total += vector[i].iov_len;
	}
	*out = (struct iov_cursor){ .left = total, .next = vector };
	return true;
}

size_t iov_valid_pieces(const struct iovec *vector, size_t count)
{
	size_t sound = 0;
	while (sound < count && likely(vector[sound].iov_base || vector[sound].iov_len == 0))
		sound++;
	return sound;
}

/* The size of the next run of bytes, at most `limit`. The cursor is not at its end. */
static size_t next_piece(struct iov_cursor *cursor, size_t limit)
{
	for (; cursor->here == 0; cursor->next++) {
		cursor->at = cursor->next->iov_base;
		cursor->here = cursor->next->iov_len;
	}
	return min_size(cursor->here, limit);
}

void iov_gather_pieces(struct iov_cursor *from, void *to, size_t count)
{
	for (size_t done = 0, piece; done < count; done += piece) {
		piece = next_piece(from, count - done);
		memcpy((char *)to + done, from->at, piece);
		iov_step(from, piece);
	}
}

void iov_scatter_pieces(struct iov_cursor *to, const void *from, size_t count)
{
	for (size_t done = 0, piece; done < count; done += piece) {
		piece = next_piece(to, count - done);
		memcpy(to->at, (const char *)from + done, piece);
		iov_step(to, piece);
	}
}

void iov_skip(struct iov_cursor *cursor, size_t count)
{
	for (size_t piece; count > 0; count -= piece) {
		piece = next_piece(cursor, count);
		iov_step(cursor, piece);
	}
}

size_t iov_describe(const struct iov_cursor *cursor, struct iovec *out, size_t room, size_t *bytes)
{
	struct iov_cursor ahead = *cursor;
	size_t wanted = min_size(*bytes, cursor->left), used = 0;
	for (*bytes = 0; *bytes < wanted && used < room; used++) {
		size_t piece = next_piece(&ahead, wanted - *bytes);
		out[used] = (struct iovec){ ahead.at, piece };
		iov_step(&ahead, piece);
		*bytes += piece;
	}
	return used;
}
