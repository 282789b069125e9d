/* Memory that is given to riomap is shared in place for as long as it is mapped. */
#include "in_place/harness.h"

enum { BY_UNMAP, BY_CLOSE };

static void write_through_a_mapping(struct address address)
{
	int fd = new_writing_socket(1);
	assert_ok(try_connect(fd, address));
	sync_stream(fd, fd);
	write_value_at(fd, 0, 2, SMALL);
	assert_int_equal(shared_areas(), 1);
	sync_stream(fd, fd);
	assert_ok(net.close(fd));
	assert_int_equal(shared_areas(), 0);
	exit_child();
}

static void a_mapped_buffer_is_shared(int ending)
{
	skip_under_thread_sanitizer("its own thread keeps every page private");
	skip_without_cross_process_copies();
	allow_sibling_ptrace();
	int listener = start_listening(new_writing_socket(1));
	struct address address = local_address(listener);
	pid_t child = fork_child();
	if (child == 0)
		write_through_a_mapping(address);
	int fd = accept_from(listener);
	uint8_t *buffer = malloc(SMALL + 1);
	memset(buffer, 1, SMALL + 1);
	map_at(fd, buffer, SMALL, 0);
	sync_stream(fd, fd);
	sync_stream(fd, fd);
	assert_int_equal(shared_areas(), 1);
	assert_ok(ending == BY_UNMAP ? riounmap(fd, buffer, SMALL) : net.close(fd));
	assert_int_equal(shared_areas() + private_views(), 0);
	expect_filled(buffer, 2, SMALL);
	assert_int_equal(buffer[SMALL], 1);
	expect_success(child);
	free(buffer);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_mapped_buffer_is_shared, BY_UNMAP),
		CASE_WITH(a_mapped_buffer_is_shared, BY_CLOSE),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
