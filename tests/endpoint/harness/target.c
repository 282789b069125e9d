#include "endpoint/harness/target.h"

#include "support/suite.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD = 64 };

/* Another user is offered allocated memory, which is what a peer of the same user would map. */
static bool allocates(const struct target *target)
{
	return target->arrangement == ALLOCATED || target->arrangement == TWO_USERS;
}

enum shunt_way expected_way(const struct target *target, enum operation operation)
{
	if (on_path("rdma") && (operation == PUT || operation == GET || target->arrangement == DEVICE_ATOMICS))
		return SHUNT_WAY_DEVICE;
	if (on_path("shm") && target->arrangement == ALLOCATED)
		return SHUNT_WAY_MAPPED;
	/* The kernel can copy, but not atomically. */
	if (on_path("shm") && target->arrangement == REGISTERED && (operation == PUT || operation == GET))
		return SHUNT_WAY_KERNEL;
	return SHUNT_WAY_SERVED;
}

static void arrange(enum arrangement arrangement)
{
	if (arrangement == COPIES_REFUSED || arrangement == TWO_USERS)
		skip_unless_on("shm");
	if (arrangement == DEVICE_ATOMICS)
		skip_unless_on("rdma");
	if (arrangement == DEVICE_ATOMICS && on_iwarp())
		skip_by_design("iWARP has no atomics");
	if (arrangement == REGISTERED && on_path("shm"))
		skip_without_cross_process_copies();
	if (arrangement == COPIES_REFUSED)
		refuse_cross_process_copies();
	if (arrangement == TWO_USERS)
		skip_without_another_user();
}

struct target *start_target(enum arrangement arrangement, unsigned rights)
{
	arrange(arrangement);
	struct target *target = shared_memory(sizeof *target);
	target->arrangement = arrangement;
	start_peer_at(&target->peer, arrangement == TWO_USERS ? become_another_user : allow_sibling_ptrace);
	expose_region(target, rights);
	return target;
}

struct target *target_of(struct peer *peer)
{
	return (struct target *)peer;
}

static uint8_t *private_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static bool mirrors(const volatile uint8_t *copy, volatile uint8_t *region)
{
	*region = 1;
	bool follows = *copy == 1;
	*region = 0;
	return follows && *copy == 0;
}

/* A second mapping of the same pages. qemu-user refuses to make one with mremap, so there the memfd is sought. */
static void *map_again(void *region)
{
	void *copy = mremap(region, 0, REGION_SIZE, MREMAP_MAYMOVE);
	for (int fd = 0; copy == MAP_FAILED && fd < getdtablesize(); fd++) {
		if (fcntl(fd, F_GET_SEALS) <= 0)
			continue;
		copy = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (copy != MAP_FAILED && !mirrors(copy, region)) {
			munmap(copy, REGION_SIZE);
			copy = MAP_FAILED;
		}
	}
	assert_ptr_not_equal(copy, MAP_FAILED);
	return copy;
}

static long expose_in_target(struct peer *peer, long rights)
{
	struct target *target = target_of(peer);
	shunt_endpoint *endpoint = peer->end.endpoint;
	if (target->arrangement == DEVICE_ATOMICS)
		set_endpoint_option(endpoint, SHUNT_DEVICE_ATOMICS, 1);
	if (allocates(target)) {
		assert_gives(shunt_allocate(endpoint, REGION_SIZE, rights, &target->region), 0);
		/* This would show a write after deregistration. */
		target->memory = map_again(shunt_address(target->region));
	} else {
		target->memory = private_memory(GUARD + REGION_SIZE + GUARD) + GUARD;
		assert_gives(shunt_register(endpoint, target->memory, REGION_SIZE, rights, &target->region), 0);
	}
	target->handle = shunt_handle_of(target->region);
	return 0;
}

void expose_region(struct target *target, unsigned rights)
{
	in_peer(&target->peer, expose_in_target, rights);
}

static long withdraw_in_target(struct peer *peer, long unused)
{
	(void)unused;
	return shunt_deregister(target_of(peer)->region);
}

int withdraw_region(struct target *target)
{
	return (int)in_peer(&target->peer, withdraw_in_target, 0);
}

static long snapshot_in_target(struct peer *peer, long unused)
{
	struct target *target = target_of(peer);
	if (!allocates(target))
		expect_filled(target->memory - GUARD, 0, GUARD);
	expect_filled(target->memory + REGION_SIZE, 0, GUARD);
	copy_exposed(target->snapshot, target->memory, REGION_SIZE);
	return unused;
}

const uint8_t *snapshot_of(struct target *target)
{
	in_peer(&target->peer, snapshot_in_target, 0);
	return target->snapshot;
}

static long paint_in_target(struct peer *peer, long value)
{
	fill_exposed(target_of(peer)->memory, (uint8_t)value, REGION_SIZE);
	return 0;
}

void paint_region(struct target *target, uint8_t value)
{
	in_peer(&target->peer, paint_in_target, value);
}

struct initiator new_initiator(struct target *target)
{
	struct initiator initiator = { .target = target, .memory = private_memory(REGION_SIZE) };
	initiator.end = connect_to_peer(open_endpoint(), &target->peer, ORDERED);
	memcpy(initiator.memory, pattern_at(0), REGION_SIZE);
	unsigned rights = on_iwarp() ? SHUNT_WRITE : 0; /* which an iWARP device needs in order to do a get */
	assert_gives(shunt_register(initiator.end.endpoint, initiator.memory, REGION_SIZE, rights, &initiator.region),
	             0);
	return initiator;
}

void learn_region(struct initiator *initiator)
{
	uint8_t kept = initiator->memory[0];
	complete_access(initiator, GET, access_to(initiator, 0, 1, 0));
	initiator->memory[0] = kept;
}

struct initiator start_initiator(enum arrangement arrangement)
{
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	learn_region(&initiator);
	return initiator;
}

struct shunt_access access_to(const struct initiator *initiator, size_t offset, size_t size, unsigned flags)
{
	return (struct shunt_access){
		.remote = initiator->target->handle,
		.remote_offset = offset,
		.local = initiator->region,
		.local_offset = offset,
		.size = size,
		.context = tag(0),
		.flags = flags,
	};
}

int post_access(const struct initiator *initiator, enum operation operation, struct shunt_access access)
{
	shunt_connection *connection = initiator->end.connection;
	if (operation == PUT || operation == GET)
		return (operation == PUT ? shunt_put : shunt_get)(connection, &access);
	access.local = NULL;
	access.local_offset = access.size = 0;
	return operation == ADD ? shunt_add(connection, &access, 1, NULL)
	                        : shunt_compare_swap(connection, &access, 0, 1, NULL);
}

/* After some hundreds of small accesses by the kernel, a target that happens to be polling serves them instead. */
static enum shunt_way allow_for_lease(enum shunt_way expected, struct shunt_event event)
{
	enum { LEASED_SIZE_MAX = 2 * KIB, ACCESSES_BEFORE_LEASE = 200 };
	static _Atomic unsigned small_accesses;
	const bool may_be_leased = expected == SHUNT_WAY_KERNEL && event.size <= LEASED_SIZE_MAX &&
	                           ++small_accesses > ACCESSES_BEFORE_LEASE;
	return may_be_leased && event.way == SHUNT_WAY_SERVED ? SHUNT_WAY_SERVED : expected;
}

struct shunt_event expect_accessed(const struct initiator *initiator, enum operation operation, size_t number)
{
	struct shunt_event event = expect_done(initiator->end, number, 0);
	assert_int_equal(event.way, allow_for_lease(expected_way(initiator->target, operation), event));
	return event;
}

struct shunt_event complete_access(const struct initiator *initiator, enum operation operation,
                                   struct shunt_access access)
{
	assert_gives(post_access(initiator, operation, access), 0);
	return expect_accessed(initiator, operation, 0);
}
