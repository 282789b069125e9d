#include "paths/shm/segment.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/sealed_memory.h"
#include "paths/shm/ring_budget.h"

#define LAYOUT UINT64_C(0x0002000074686e73) /* a tag, and version 2 in the top 16 bits */

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t head_size(void)
{
	return round_up(sizeof(struct segment_head), page_size());
}

static size_t records_offset(const struct segment_shape *shape)
{
	return head_size() + shape->byte_ring[SIDE_DIALER] + shape->byte_ring[SIDE_LISTENER];
}

size_t segment_size(const struct segment_shape *shape)
{
	return records_offset(shape) + shape->record_ring[SIDE_DIALER] + shape->record_ring[SIDE_LISTENER];
}

uint32_t segment_ring_size(uint32_t send_buffer, uint32_t receive_buffer)
{
	/* Whole pages, so that giving back one ring leaves its neighbour alone. */
	size_t size = max_size(RING_SIZE_MIN, page_size());
	while (size < RING_SIZE_MAX && size < (size_t)send_buffer + receive_buffer)
		size *= 2;
	return (uint32_t)size;
}

int segment_create(const struct segment_shape *shape)
{
	const uint64_t layout = LAYOUT;
	int fd = sealed_memory_create("shunt", segment_size(shape));
	if (fd >= 0 && sys(SYS_pwrite64, fd, &layout, sizeof layout, offsetof(struct segment_head, layout)) < 0) {
		sys_close(fd);
		return -ENOMEM;
	}
	return fd;
}

/* Maps a segment that has been charged to the ring budget, and refunds the charge on failure. */
static int map_counted(int fd, const struct segment_shape *shape, struct segment *out)
{
	void *memory = NULL;
	int error = sealed_memory_map(fd, segment_size(shape), PROT_READ | PROT_WRITE, &memory);
	if (error) {
		ring_budget_give(segment_size(shape));
		return error;
	}
	struct segment segment = { memory, segment_size(shape), *shape };
	if (segment.head->layout != LAYOUT) {
		segment_unmap(&segment);
		return -EPROTO;
	}
	*out = segment;
	return 0;
}

int segment_map(int fd, const struct segment_shape *shape, struct segment *out)
{
	return ring_budget_take(segment_size(shape)) ? map_counted(fd, shape, out) : -EDQUOT;
}

int segment_map_agreed(int fd, const struct segment_shape *shape, struct segment *out)
{
	ring_budget_force(segment_size(shape));
	return map_counted(fd, shape, out);
}

void segment_unmap(struct segment *segment)
{
	if (segment->head) {
		munmap(segment->head, segment->size);
		ring_budget_give(segment->size);
	}
	segment->head = NULL;
}

struct ring segment_byte_ring(const struct segment *segment, enum side writer)
{
	size_t offset = head_size() + (writer == SIDE_LISTENER ? segment->shape.byte_ring[SIDE_DIALER] : 0);
	return (struct ring){ &segment->head->end[writer].bytes, (char *)segment->head + offset,
		              segment->shape.byte_ring[writer] };
}

struct ring segment_record_ring(const struct segment *segment, enum side writer)
{
	const struct segment_shape *shape = &segment->shape;
	size_t offset = records_offset(shape) + (writer == SIDE_LISTENER ? shape->record_ring[SIDE_DIALER] : 0);
	return (struct ring){ &segment->head->end[writer].records, (char *)segment->head + offset,
		              shape->record_ring[writer] };
}
