/* The memory that the two ends of an shm link share: a sealed memfd that holds a head and then the rings. */
#pragma once

#include "paths/shm/guard.h"
#include "paths/shm/ring.h"

enum side { SIDE_DIALER, SIDE_LISTENER, SIDE_COUNT };

/* The flags of `end_state`, in which each end publishes its own state. */
enum {
	END_OPENED = 1 << 0,
	END_FINISHED = 1 << 1,      /* the end writes no more */
	END_READS_NO_MORE = 1 << 2, /* the end reads no more */
	END_RESET = 1 << 3,
	END_RESET_AT_CLOSE = 1 << 4,
	END_FLAGS = (1 << 5) - 1, /* the other bits below the count stay 0, so that corruption shows */
};
/* Counts the processes that have closed this end: a hint to look at the socket, which knows if that was the last. */
#define END_CLOSE_UNIT (UINT64_C(1) << 48)

struct segment_head {
	uint64_t layout; /* names the layout and its version */
	struct {
		_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t end_state;
		struct ring_control bytes, records; /* which this end writes */
	} end[SIDE_COUNT];
	_Atomic uint64_t guards[SIDE_COUNT][GUARDS]; /* by target */
	struct area_notice notices[SIDE_COUNT][AREA_SLOTS];
};

/* The sizes of a segment's rings. Both ends work them out from the hello, so they are never read from the shared
 * memory. */
struct segment_shape {
	uint32_t byte_ring[SIDE_COUNT], record_ring[SIDE_COUNT]; /* by writer; 0 for a lane that is absent */
};

struct segment {
	struct segment_head *head;
	size_t size;
	struct segment_shape shape;
};

/* The ring size for a writer and a reader that asked for these buffer sizes. */
uint32_t segment_ring_size(uint32_t send_buffer, uint32_t receive_buffer);

size_t segment_size(const struct segment_shape *shape);
/* Returns a sealed memfd for the segment, or a negative errno. */
int segment_create(const struct segment_shape *shape);
/* Checks and maps a segment. -EDQUOT if it would exceed the ring budget (paths/shm/ring_budget.h). */
int segment_map(int fd, const struct segment_shape *shape, struct segment *out);
/* As segment_map, for a connection that can no longer fall back, and so may exceed the budget. */
int segment_map_agreed(int fd, const struct segment_shape *shape, struct segment *out);
void segment_unmap(struct segment *segment);
struct ring segment_byte_ring(const struct segment *segment, enum side writer);
struct ring segment_record_ring(const struct segment *segment, enum side writer);
