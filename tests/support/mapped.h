/* Mapped I/O between the sockets under test. */
#pragma once

#include "support/sockets.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* One that can write to this many of its peer's mappings. */
int new_writing_socket(int slots);
/* The client writes, and the server is its target. */
struct pair open_mapped_pair(int slots);
void map_at(int fd, void *memory, size_t size, off_t offset);
/* What riowrite gives for these bytes of the pattern. */
long try_write_at(int fd, off_t offset, size_t size, int flags);
/* Writes `size` bytes of this value, all of which must be taken. */
void paint_at(int fd, off_t offset, uint8_t value, size_t size);
/* Passes stream bytes, behind which every earlier mapping and write has arrived. */
void catch_up(int from, int to);
/* The memory holds the pattern from this offset on. */
void expect_written(const void *memory, size_t offset, size_t size);
