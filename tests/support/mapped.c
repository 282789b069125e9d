#include "support/mapped.h"

#include "support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int new_writing_socket(int slots)
{
	int fd = new_socket();
	set_option(fd, SOL_RDMA, RDMA_IOMAPSIZE, slots);
	return fd;
}

struct pair open_mapped_pair(int slots)
{
	return join(new_writing_socket(slots), new_listener());
}

void map_at(int fd, void *memory, size_t size, off_t offset)
{
	assert_int_equal(riomap(fd, memory, size, PROT_WRITE, 0, offset), offset);
}

long try_write_at(int fd, off_t offset, size_t size, int flags)
{
	return (long)riowrite(fd, pattern_at((size_t)offset), size, offset, flags);
}

void write_value_at(int fd, off_t offset, uint8_t value, size_t size)
{
	uint8_t *source = malloc(size);
	assert_non_null(source);
	memset(source, value, size);
	assert_int_equal(assert_ok(riowrite(fd, source, size, offset, 0)), size);
	/* riowrite has returned, so overwriting the source must not change what arrives. */
	fill_exposed(source, (uint8_t)~value, size);
	free(source);
}

void sync_stream(int from, int to)
{
	send_text(from, "so far");
	expect_text(to, "so far");
}

void expect_written(const void *memory, size_t offset, size_t size)
{
	uint8_t *copy = malloc(size);
	assert_non_null(copy);
	copy_exposed(copy, memory, size);
	check_pattern(copy, offset, size);
	free(copy);
}
