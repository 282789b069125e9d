/* A case's own process is the target, which registers ordinary memory. A child is the initiator. */
#pragma once

#include "endpoint/harness/suite.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALL = 10000, LOCAL_SIZE = 4 << 20 };

struct exposed_region {
	uint8_t *memory;
	size_t size;
	shunt_region *region;
};

/* In shared memory. */
struct accessor {
	struct peer peer;
	struct end target_end; /* only the target may use it */
	struct shunt_access access;
	uint8_t *local; /* LOCAL_SIZE bytes; only the initiator may use these two */
	shunt_region *local_region;
	atomic_bool is_done, must_stop;
};

/* Starts the initiator and connects to it. `prepare` is as for start_peer_at. */
struct accessor *start_accessor(void (*prepare)(void));
struct accessor *accessor_of(struct peer *peer);
struct exposed_region expose(const struct accessor *accessor, void *memory, size_t size);
void withdraw(struct exposed_region exposed);
uint8_t *private_pages(size_t size);

/* Describes the initiator's next access. */
void aim_at(struct accessor *accessor, struct exposed_region exposed, size_t offset, size_t size);
/* In the initiator: makes the access that aim_at has described, waits for it, and returns its way. */
enum shunt_way access_now(struct accessor *accessor, enum operation operation);

/* Has the initiator fill the whole region with `value`, and read it back. Checks the bytes at both ends, and the way.
 */
void expect_reached(struct accessor *accessor, struct exposed_region exposed, uint8_t value, enum shunt_way way);
/* Has the initiator read the region's start, while this process polls, until it does so through a mapping. */
void use_until_shared(struct accessor *accessor, struct exposed_region exposed);
/* As use_until_shared, but for many times as long as that needs, and checks that nothing gets shared. */
void expect_never_shared(struct accessor *accessor, struct exposed_region exposed);

/* How many mappings of this process are of pages that are shared in place; and how many are private views of such. */
int shared_areas(void);
int private_views(void);
/* Forks, and checks that neither process sees what the other then stores in the memory, which holds `value`. */
void expect_private_across(pid_t (*make_child)(void), uint8_t *memory, size_t size, uint8_t value);
