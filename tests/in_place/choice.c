/* Which registered memory is shared in place, and when. */
#include "in_place/harness.h"

#include <linux/aio_abi.h>
#include <sys/syscall.h>

enum { LARGE = 3 << 20, BESIDE = 64 };
enum { ALLOCATOR, PAGES, STATIC_DATA };
enum { STACK, FILE_PAGES, SHARED_PAGES, LOCKED_PAGES, WIPED_AT_FORK, READ_ONLY_PART };

static long add_one(struct peer *peer, long unused)
{
	(void)unused;
	return access_now(accessor_of(peer), ADD);
}

static long count_mappings_of_target(struct peer *peer, long unused)
{
	(void)peer, (void)unused;
	return shared_areas();
}

static void a_small_region_is_shared_until_it_is_deregistered(int kind)
{
	/* The start of the static data lies in a page of the program's file. */
	static _Alignas(uint64_t) uint8_t static_data[1 << 18];
	struct accessor *accessor = start_accessor(NULL);
	const int descriptors = open_descriptors();
	uint8_t *block = kind == ALLOCATOR ? malloc(SMALL + 2 * BESIDE)
	                 : kind == PAGES   ? private_pages(SMALL + 2 * BESIDE)
	                                   : static_data + sizeof static_data / 2;
	memset(block, 7, SMALL + 2 * BESIDE);
	struct exposed_region exposed = expose(accessor, block + BESIDE, SMALL);
	assert_int_equal(shared_areas(), 1);
	expect_filled(block, 7, SMALL + 2 * BESIDE);
	expect_reached(accessor, exposed, 0, SHUNT_WAY_MAPPED);
	aim_at(accessor, exposed, 0, 0);
	assert_int_equal(in_peer(&accessor->peer, add_one, 0), SHUNT_WAY_MAPPED);
	withdraw(exposed);
	assert_int_equal(shared_areas() + private_views(), 0);
	assert_int_equal(open_descriptors(), descriptors);
	assert_int_equal(exposed.memory[0], 1);
	expect_filled(exposed.memory + 1, 0, SMALL - 1);
	expect_filled(block, 7, BESIDE);
	expect_filled(block + BESIDE + SMALL, 7, BESIDE);
	eventually(in_peer(&accessor->peer, count_mappings_of_target, 0) == 0);
	if (kind == ALLOCATOR)
		free(block);
}

static uint8_t *special_pages(int kind)
{
	int file = kind == FILE_PAGES ? assert_ok(memfd_create("file", MFD_CLOEXEC)) : -1;
	assert_true(file < 0 || ftruncate(file, SMALL) == 0);
	uint8_t *pages =
		mmap(NULL, SMALL, PROT_READ | PROT_WRITE,
	             (kind == SHARED_PAGES ? MAP_SHARED : MAP_PRIVATE) | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
	assert_ptr_not_equal(pages, MAP_FAILED);
	if (kind == LOCKED_PAGES)
		assert_ok(syscall(SYS_mlock, pages, 1)); /* a sanitizer's mlock does nothing */
	if (kind == WIPED_AT_FORK)
		assert_ok(madvise(pages, SMALL, MADV_WIPEONFORK));
	if (kind == READ_ONLY_PART)
		assert_ok(mprotect(pages, 1, PROT_READ));
	return pages;
}

/* AddressSanitizer would move the array off the stack. */
static __attribute__((no_sanitize("address"))) void special_memory_keeps_the_system_call(int kind)
{
	uint8_t on_stack[SMALL];
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, kind == STACK ? on_stack : special_pages(kind), SMALL);
	if (kind != READ_ONLY_PART)
		expect_reached(accessor, exposed, 1, SHUNT_WAY_KERNEL);
	expect_never_shared(accessor, exposed);
	withdraw(exposed);
}

static void a_large_region_is_shared_once_it_is_much_used(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, private_pages(LARGE), LARGE);
	expect_reached(accessor, exposed, 1, SHUNT_WAY_KERNEL);
	use_until_shared(accessor, exposed);
	expect_filled(exposed.memory, 1, LARGE);
	expect_reached(accessor, exposed, 2, SHUNT_WAY_MAPPED);
}

static void only_the_first_of_buffers_that_are_used_once_is_shared(void)
{
	struct accessor *accessor = start_accessor(NULL);
	uint8_t *memory = private_pages(SMALL);
	for (uint8_t i = 0; i < 10; i++) {
		struct exposed_region exposed = expose(accessor, memory, SMALL);
		expect_reached(accessor, exposed, i, i == 0 ? SHUNT_WAY_MAPPED : SHUNT_WAY_KERNEL);
		withdraw(exposed);
	}
}

static void regions_may_overlap(void)
{
	struct accessor *accessor = start_accessor(NULL);
	uint8_t *memory = private_pages(4 * SMALL);
	struct exposed_region first = expose(accessor, memory, 2 * SMALL);
	expect_reached(accessor, first, 1, SHUNT_WAY_MAPPED);
	struct exposed_region second = expose(accessor, memory + SMALL, 3 * SMALL);
	struct exposed_region inner = expose(accessor, memory + SMALL + 1, 1);
	expect_filled(memory, 1, 2 * SMALL);
	expect_reached(accessor, second, 2, SHUNT_WAY_MAPPED);
	expect_reached(accessor, first, 3, SHUNT_WAY_MAPPED);
	expect_filled(memory + 2 * SMALL, 2, 2 * SMALL);
	withdraw(first);
	expect_reached(accessor, second, 4, SHUNT_WAY_MAPPED);
	withdraw(second);
	expect_reached(accessor, inner, 5, SHUNT_WAY_MAPPED);
	withdraw(inner);
	assert_int_equal(shared_areas() + private_views(), 0);
	expect_filled(memory, 3, SMALL);
	expect_filled(memory + SMALL + 2, 4, 3 * SMALL - 2);
}

static void a_region_that_is_shared_in_part_is_reached_by_the_kernel(void)
{
	struct accessor *accessor = start_accessor(NULL);
	uint8_t *memory = private_pages(LARGE);
	struct exposed_region part = expose(accessor, memory + SMALL, SMALL), whole = expose(accessor, memory, LARGE);
	expect_reached(accessor, whole, 1, SHUNT_WAY_KERNEL);
	expect_reached(accessor, part, 2, SHUNT_WAY_MAPPED);
	withdraw(part);
	assert_int_equal(shared_areas(), 0);
	expect_filled(part.memory, 2, SMALL);
	expect_reached(accessor, whole, 3, SHUNT_WAY_KERNEL);
}

static void another_user_gets_no_mapping(void)
{
	skip_without_another_user();
	struct accessor *accessor = start_accessor(become_another_user);
	expect_reached(accessor, expose(accessor, private_pages(SMALL), SMALL), 1, SHUNT_WAY_SERVED);
	assert_int_equal(in_peer(&accessor->peer, count_mappings_of_target, 0), 0);
}

static void aio_keeps_pages_private(void)
{
	aio_context_t context = 0;
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, private_pages(SMALL), SMALL);
	expect_reached(accessor, exposed, 1, SHUNT_WAY_MAPPED);
	if (syscall(SYS_io_setup, 1, &context) != 0)
		skip_for_lack_of("aio");
	expect_reached(accessor, exposed, 2, SHUNT_WAY_KERNEL);
	expect_never_shared(accessor, exposed);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_small_region_is_shared_until_it_is_deregistered, ALLOCATOR),
		CASE_WITH(a_small_region_is_shared_until_it_is_deregistered, PAGES),
		CASE_WITH(a_small_region_is_shared_until_it_is_deregistered, STATIC_DATA),
		CASE_WITH(special_memory_keeps_the_system_call, STACK),
		CASE_WITH(special_memory_keeps_the_system_call, FILE_PAGES),
		CASE_WITH(special_memory_keeps_the_system_call, SHARED_PAGES),
		CASE_WITH(special_memory_keeps_the_system_call, LOCKED_PAGES),
		CASE_WITH(special_memory_keeps_the_system_call, WIPED_AT_FORK),
		CASE_WITH(special_memory_keeps_the_system_call, READ_ONLY_PART),
		CASE(a_large_region_is_shared_once_it_is_much_used),
		CASE(only_the_first_of_buffers_that_are_used_once_is_shared),
		CASE(regions_may_overlap),
		CASE(a_region_that_is_shared_in_part_is_reached_by_the_kernel),
		CASE(another_user_gets_no_mapping),
		CASE(aio_keeps_pages_private),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
