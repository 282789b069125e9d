/* A cursor over a caller's buffer or iovec array, which advances as bytes are copied. Every read and write uses one. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/uio.h>

#include "base/bytes.h"
#include "base/sys.h"

struct iov_cursor {
	char *at;
	size_t here;              /* bytes left at `at` */
	size_t left;              /* bytes left in all */
	const struct iovec *next; /* holds left - here bytes */
};

static inline struct iov_cursor iov_of_buffer(const void *buffer, size_t size)
{
	size = min_size(size, SSIZE_MAX);
	return (struct iov_cursor){ .at = (char *)buffer, .here = size, .left = size };
}

/* Makes a cursor over `vector`. False if the sizes add up to more than SSIZE_MAX. */
bool iov_of_vector(struct iov_cursor *out, const struct iovec *vector, size_t count);

/* How many pieces come before the first that has a size but no address. */
size_t iov_valid_pieces(const struct iovec *vector, size_t count);

static inline bool iov_lacks_buffer(const struct iovec *vector, size_t count)
{
	return iov_valid_pieces(vector, count) < count;
}

/* Each moves the cursor by `count`, which is at most cursor->left. */
void iov_gather_pieces(struct iov_cursor *from, void *to, size_t count);
void iov_scatter_pieces(struct iov_cursor *to, const void *from, size_t count);
void iov_skip(struct iov_cursor *cursor, size_t count);

/* Describes up to *bytes bytes in up to `room` entries, without moving. Returns the entries used and lowers *bytes to
 * what they hold. */
size_t iov_describe(const struct iov_cursor *cursor, struct iovec *out, size_t room, size_t *bytes);

static inline void iov_step(struct iov_cursor *cursor, size_t count)
{
	cursor->at += count;
	cursor->here -= count;
	cursor->left -= count;
}

/* Whether the next `count` bytes are contiguous. False for a count of 0, for which `at` may be NULL. */
static inline bool iov_is_one_run(const struct iov_cursor *cursor, size_t count)
{
	return likely(count - 1 < cursor->here);
}

static inline void iov_gather(struct iov_cursor *from, void *to, size_t count)
{
	if (iov_is_one_run(from, count)) {
		copy_bytes(to, from->at, count);
		iov_step(from, count);
	} else {
		iov_gather_pieces(from, to, count);
	}
}

static inline void iov_scatter(struct iov_cursor *to, const void *from, size_t count)
{
	if (iov_is_one_run(to, count)) {
		memcpy(to->at, from, count);
		iov_step(to, count);
	} else {
		iov_scatter_pieces(to, from, count);
	}
}
