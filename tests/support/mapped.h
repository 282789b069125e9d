/* Helpers for mapped I/O (riomap and riowrite) between the sockets under test. */
#pragma once

#include "support/sockets.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns a socket that can write to `slots` of its peer's mappings. */
int new_writing_socket(int slots);
/* Returns a connection whose client can write to `slots` of the server's mappings. */
struct pair open_mapped_pair(int slots);
void map_at(int fd, void *memory, size_t size, off_t offset);
/* Writes the pattern's bytes for `offset` to that offset, and returns riowrite's result. */
long try_write_at(int fd, off_t offset, size_t size, int flags);
/* Writes `size` bytes of this value, all of which must be taken. */
void write_value_at(int fd, off_t offset, uint8_t value, size_t size);
/* Sends a few stream bytes on `from` and reads them on `to`. Every earlier mapping and write has then arrived. */
void sync_stream(int from, int to);
/* Checks that the memory holds the pattern from `offset` on. */
void expect_written(const void *memory, size_t offset, size_t size);
