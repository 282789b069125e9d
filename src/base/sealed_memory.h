/* Sealed memfds: memory that the shm path can share with a peer that is not trusted. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A memfd of that size which nobody can shrink, or a negative errno. */
int sealed_memory_create(const char *name, size_t size);
/* The inode of a memfd from the peer; 0 if it is not of that size, or if touching it could ever raise SIGBUS. */
uint64_t sealed_memory_check(int fd, uint64_t size);
/* Maps a memfd from the peer; -EPROTO if it fails that check. */
int sealed_memory_map(int fd, size_t size, int protection, void **out);
/* As sealed_memory_map, for reading and writing, but replaces pages that the caller has mapped at `place`. */
int sealed_memory_map_over(int fd, size_t size, void *place);
