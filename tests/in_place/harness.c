#include "in_place/harness.h"

#include <stdio.h>

enum { BULK = 64 << 10, BULK_ACCESSES_MAX = 20000 };

struct accessor *accessor_of(struct peer *peer)
{
	return (struct accessor *)peer;
}

uint8_t *private_pages(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static long register_local(struct peer *peer, long unused)
{
	struct accessor *accessor = accessor_of(peer);
	accessor->local = private_pages(LOCAL_SIZE);
	assert_gives(shunt_register(peer->end.endpoint, accessor->local, LOCAL_SIZE, 0, &accessor->local_region), 0);
	return unused;
}

struct accessor *start_accessor(void (*prepare)(void))
{
	skip_under_thread_sanitizer("its own thread keeps every page private");
	skip_without_cross_process_copies();
	allow_sibling_ptrace();
	struct accessor *accessor = shared_memory(sizeof *accessor);
	start_peer_at(&accessor->peer, prepare);
	accessor->target_end = connect_to_peer(open_endpoint(), &accessor->peer, ORDERED);
	in_peer(&accessor->peer, register_local, 0);
	return accessor;
}

struct exposed_region expose(const struct accessor *accessor, void *memory, size_t size)
{
	struct exposed_region exposed = { memory, size, NULL };
	assert_gives(shunt_register(accessor->target_end.endpoint, memory, size, ALL_RIGHTS, &exposed.region), 0);
	return exposed;
}

void withdraw(struct exposed_region exposed)
{
	assert_gives(shunt_deregister(exposed.region), 0);
}

void aim_at(struct accessor *accessor, struct exposed_region exposed, size_t offset, size_t size)
{
	accessor->access = (struct shunt_access){
		.remote = shunt_handle_of(exposed.region), .remote_offset = offset, .size = size, .context = tag(0)
	};
}

enum shunt_way access_now(struct accessor *accessor, enum operation operation)
{
	const struct initiator initiator = { .end = accessor->peer.end };
	struct shunt_access access = accessor->access;
	access.local = accessor->local_region;
	assert_gives(post_access(&initiator, operation, access), 0);
	return expect_done(initiator.end, 0, 0).way;
}

static long put_and_get(struct peer *peer, long value)
{
	struct accessor *accessor = accessor_of(peer);
	memset(accessor->local, (int)value, accessor->access.size);
	enum shunt_way way = access_now(accessor, PUT);
	memset(accessor->local, (int)~value, accessor->access.size);
	assert_int_equal(access_now(accessor, GET), way);
	expect_filled(accessor->local, (uint8_t)value, accessor->access.size);
	return way;
}

void expect_reached(struct accessor *accessor, struct exposed_region exposed, uint8_t value, enum shunt_way way)
{
	aim_at(accessor, exposed, 0, exposed.size);
	assert_int_equal(in_peer(&accessor->peer, put_and_get, value), way);
	expect_filled(exposed.memory, value, exposed.size);
}

static long get_until_mapped(struct peer *peer, long most)
{
	struct accessor *accessor = accessor_of(peer);
	enum shunt_way way = SHUNT_WAY_KERNEL;
	for (long i = 0; i != most && way != SHUNT_WAY_MAPPED; i++)
		way = access_now(accessor, GET);
	accessor->is_done = true;
	return way;
}

static enum shunt_way use_while_polling(struct accessor *accessor, struct exposed_region exposed, long most)
{
	struct shunt_event *event;
	aim_at(accessor, exposed, 0, exposed.size < BULK ? exposed.size : BULK);
	accessor->is_done = false;
	begin_in_peer(&accessor->peer, get_until_mapped, most);
	while (!accessor->is_done)
		assert_gives(shunt_next(accessor->target_end.endpoint, &event, 0), -EAGAIN);
	return (enum shunt_way)finish_in_peer(&accessor->peer);
}

void use_until_shared(struct accessor *accessor, struct exposed_region exposed)
{
	assert_int_equal(use_while_polling(accessor, exposed, -1), SHUNT_WAY_MAPPED);
}

void expect_never_shared(struct accessor *accessor, struct exposed_region exposed)
{
	assert_int_not_equal(use_while_polling(accessor, exposed, BULK_ACCESSES_MAX), SHUNT_WAY_MAPPED);
	assert_int_equal(shared_areas(), 0);
}

static int count_mappings(char sharing)
{
	char line[512], rights[5];
	int count = 0;
	FILE *maps = fopen("/proc/self/maps", "re");
	assert_non_null(maps);
	while (fgets(line, sizeof line, maps))
		count += strstr(line, "shunt-pages") && sscanf(line, "%*s %4s", rights) == 1 && rights[3] == sharing;
	fclose(maps);
	return count;
}

int shared_areas(void)
{
	return count_mappings('s');
}

int private_views(void)
{
	return count_mappings('p');
}

void expect_private_across(pid_t (*make_child)(void), uint8_t *memory, size_t size, uint8_t value)
{
	const uint8_t in_child = value + 1, in_parent = value + 2;
	struct gate child_has_stored = new_gate(), parent_has_stored = new_gate();
	pid_t child = assert_ok(make_child());
	if (child == 0) {
		expect_filled(memory, value, size);
		memset(memory, in_child, size);
		open_gate(child_has_stored);
		pass_gate(parent_has_stored);
		expect_filled(memory, in_child, size);
		_exit(0);
	}
	pass_gate(child_has_stored);
	expect_filled(memory, value, size);
	memset(memory, in_parent, size);
	open_gate(parent_has_stored);
	expect_success(child);
	for (int i = 0; i < 2; i++)
		close(child_has_stored.ends[i]), close(parent_has_stored.ends[i]);
	memset(memory, value, size);
}
