/* What a program and its allocator do to memory has the same effect while that memory is shared in place. */
#include "in_place/harness.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { SIZE = 256 << 10 };
enum { BY_FUNCTION, BY_NUMBER };

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static struct exposed_region expose_shared(struct accessor *accessor, void *memory)
{
	struct exposed_region exposed = expose(accessor, memory, SIZE);
	expect_reached(accessor, exposed, 1, SHUNT_WAY_MAPPED);
	return exposed;
}

static void discarded_pages_are_zeros(int how)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	assert_ok(how == BY_FUNCTION ? madvise(exposed.memory, page_size(), MADV_DONTNEED)
	                             : syscall(SYS_madvise, exposed.memory, page_size(), MADV_DONTNEED));
	expect_filled(exposed.memory, 0, page_size());
	expect_filled(exposed.memory + page_size(), 1, SIZE - page_size());
	expect_reached(accessor, exposed, 2, SHUNT_WAY_KERNEL);
	assert_ok(madvise(exposed.memory, SIZE, MADV_FREE));
}

/* The kernel moves only what it has as one mapping. */
static void a_mapping_is_one_again(void)
{
	struct accessor *accessor = start_accessor(NULL);
	uint8_t *pages = private_pages(3 * SIZE);
	memset(pages, 1, 3 * SIZE);
	expose_shared(accessor, pages + SIZE);
	pages = mremap(pages, 3 * SIZE, 30 * SIZE, MREMAP_MAYMOVE);
	assert_ptr_not_equal(pages, MAP_FAILED);
	expect_filled(pages, 1, 3 * SIZE);
	expect_filled(pages + 3 * SIZE, 0, SIZE);
}

/* glibc moves a large block by a call of its own, which no preload sees. */
static void a_block_grows_while_it_is_registered(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, malloc(SIZE));
	uint8_t *grown = realloc(exposed.memory, 16 * SIZE);
	expect_filled(grown, 1, SIZE);
	memset(grown, 2, 16 * SIZE);
	expect_private_across(fork_child, grown, 16 * SIZE, 2);
	assert_gives(shunt_deregister(exposed.region), 0);
	assert_int_equal(shared_areas(), 0);
	free(grown);
}

/* As under a registration cache. */
static void freed_memory_comes_back_as_zeros(void)
{
	struct accessor *accessor = start_accessor(NULL);
	for (int round = 0; round < 3; round++) {
		uint8_t *block = calloc(1, 7 * SIZE);
		expect_filled(block, 0, 7 * SIZE);
		struct exposed_region exposed = expose(accessor, block, 7 * SIZE);
		if (round == 0)
			expect_reached(accessor, exposed, 1, SHUNT_WAY_MAPPED);
		memset(block, 1, 7 * SIZE);
		void (*volatile release)(void *) = free; /* or the compiler would leave the stores out */
		release(block);
		if (round > 0)
			withdraw(exposed);
	}
}

static void new_memory_at_a_registered_address_is_reached(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region old = expose_shared(accessor, private_pages(SIZE));
	uint8_t *half = old.memory + SIZE / 2;
	assert_ptr_equal(mmap(half, SIZE / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
	                 half);
	struct exposed_region new = expose(accessor, half, SIZE / 2);
	expect_filled(half, 0, SIZE / 2);
	expect_reached(accessor, new, 2, SHUNT_WAY_MAPPED);
	withdraw(old);
	expect_filled(old.memory, 1, SIZE / 2);
	expect_filled(half, 2, SIZE / 2);
}

static void deregistering_leaves_what_is_now_there_alone(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	uint8_t *half = exposed.memory + SIZE / 2;
	assert_ptr_equal(mmap(half, SIZE / 2, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
	                 half);
	memset(half, 3, SIZE / 2);
	assert_ok(munmap(exposed.memory, page_size()));
	withdraw(exposed);
	assert_fails(msync(exposed.memory, page_size(), MS_ASYNC), ENOMEM);
	expect_filled(exposed.memory + page_size(), 1, SIZE / 2 - page_size());
	assert_ok(madvise(half, SIZE / 2, MADV_DONTNEED));
	expect_filled(half, 3, SIZE / 2); /* so it is still the program's shared memory */
}

static void protection_and_locks_are_kept(void)
{
	int ends[2];
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	uint8_t *locked = exposed.memory + page_size();
	assert_ok(mprotect(exposed.memory, page_size(), PROT_READ));
	assert_ok(syscall(SYS_mlock, locked, 1));
	withdraw(exposed);
	expect_filled(exposed.memory, 1, SIZE);
	assert_ok(pipe(ends));
	assert_int_equal(write(ends[1], "", 1), 1);
	assert_fails(read(ends[0], exposed.memory, 1), EFAULT);
	assert_fails(msync(locked, 1, MS_INVALIDATE), EBUSY);
	assert_ok(msync(locked + page_size(), 1, MS_INVALIDATE));
}

static void pages_become_private_with_no_descriptor_to_spare(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	struct rlimit limit;
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&(struct rlimit){ 1, limit.rlim_max }, 0));
	withdraw(exposed);
	assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&limit, 0));
	assert_int_equal(shared_areas() + private_views(), 0);
	expect_filled(exposed.memory, 1, SIZE);
}

static void the_program_may_take_the_memfds_number(void)
{
	char path[64], target[64] = "";
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	int fd = 0;
	do
		snprintf(path, sizeof path, "/proc/self/fd/%d", ++fd);
	while (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "shunt-pages"));
	assert_int_equal(dup2(STDERR_FILENO, fd), fd);
	expect_private_across(fork_child, exposed.memory, SIZE, 1);
}

static void a_child_has_its_copy_under_a_memory_limit(int resource)
{
	struct rlimit limit;
	if (sanitized())
		skip_by_design("the sanitizer would be the one to run out");
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_shared(accessor, private_pages(SIZE));
	assert_ok(getrlimit(resource, &limit));
	assert_ok(setrlimit(resource, &(struct rlimit){ page_size(), limit.rlim_max }));
	pid_t child = fork();
	if (child == 0)
		_exit(exposed.memory[0]++ != 1);
	assert_ok(setrlimit(resource, &limit));
	expect_success(assert_ok(child));
	expect_filled(exposed.memory, 1, SIZE);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(discarded_pages_are_zeros, BY_FUNCTION),
		CASE_WITH(discarded_pages_are_zeros, BY_NUMBER),
		CASE(a_mapping_is_one_again),
		CASE(a_block_grows_while_it_is_registered),
		CASE(freed_memory_comes_back_as_zeros),
		CASE(new_memory_at_a_registered_address_is_reached),
		CASE(deregistering_leaves_what_is_now_there_alone),
		CASE(the_program_may_take_the_memfds_number),
		CASE_WITH(a_child_has_its_copy_under_a_memory_limit, RLIMIT_AS),
		CASE_WITH(a_child_has_its_copy_under_a_memory_limit, RLIMIT_DATA),
		CASE(protection_and_locks_are_kept),
		CASE(pages_become_private_with_no_descriptor_to_spare),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
