/* What a listener accepts during a hello: the message, the secret and the memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/own_fd.h"
#include "base/sealed_memory.h"
#include "setup/rendezvous.h"
#include "unit.h"

static const struct segment_shape shape = { .byte_ring = { RING_SIZE_MIN, RING_SIZE_MIN } };

static int check(const struct hello *hello, size_t filled, char reason[REASON_MAX])
{
	return hello_check(hello, filled, HELLO_ASK, SERVICE_STREAM, reason);
}

UNIT_TEST(a_hello_is_judged_as_early_as_it_can_be)
{
	char reason[REASON_MAX];
	struct choice choice = choice_begin(ALL_PATHS, SIDE_DIALER);
	struct hello hello = hello_make(HELLO_ASK, &(struct terms){ .service = SERVICE_STREAM }, &choice);
	for (size_t filled = 0; filled < sizeof hello; filled++)
		assert_int_equal(check(&hello, filled, reason), -EAGAIN);
	assert_int_equal(check(&hello, sizeof hello, reason), 0);
	hello.service = 0;
	assert_int_equal(check(&hello, sizeof hello, reason), -EPROTOTYPE);
	hello.step = HELLO_VERDICT;
	assert_int_equal(check(&hello, sizeof hello, reason), -EPROTO);
	hello.version = htole16(77);
	assert_int_equal(check(&hello, offsetof(struct hello, step), reason), -EPROTONOSUPPORT);
	assert_non_null(strstr(reason, "version 77"));
	hello.magic[0] = 'G';
	assert_int_equal(check(&hello, 1, reason), -EPROTO);
}

UNIT_TEST(an_obstacle_from_a_later_release_still_reads)
{
	char reason[REASON_MAX];
	struct choice choice = { .obstacle = { 0xff, OBSTACLE_NOT_ALLOWED } };
	choice_explain(&choice, SIDE_DIALER, reason);
	assert_string_equal(
		reason,
		"not shm: the peer declined it; not rdma: this end does not allow it (SHUNT_PATH or a socket option)");
}

static int map(int fd)
{
	struct segment segment = { 0 };
	int error = segment_map(fd, &shape, &segment);
	segment_unmap(&segment);
	close(fd);
	return error;
}

UNIT_TEST(only_sealed_memory_of_the_agreed_layout_is_mapped)
{
	static char contents[1 << 20];
	int good = segment_create(&shape), unsealed = memfd_create("unsealed", 0), pipe_fds[2];
	ssize_t size = pread(good, contents, sizeof contents, 0);
	assert_int_equal(write(unsealed, contents, (size_t)size), size);
	assert_int_equal(pipe(pipe_fds), 0);
	assert_int_equal(map(good), 0);
	assert_int_equal(map(unsealed), -EPROTO);
	assert_int_equal(map(pipe_fds[0]), -EPROTO);
	assert_int_equal(map(sealed_memory_create("blank", (size_t)size)), -EPROTO);
	assert_int_equal(map(segment_create(&(struct segment_shape){ .byte_ring = { RING_SIZE_MIN } })), -EPROTO);
}

static void call(const struct invitation *invitation)
{
	int fd = rendezvous_reach(invitation), memory = segment_create(&shape);
	assert_int_equal(rendezvous_hand_over(fd, invitation, memory), 0);
	own_fd_close(&fd);
	close(memory);
}

UNIT_TEST(only_the_secret_hands_over_memory)
{
	struct invitation invitation, guess;
	struct rendezvous rendezvous = RENDEZVOUS_CLOSED;
	assert_int_equal(sys_random(&invitation, sizeof invitation), 0);
	assert_int_equal(rendezvous_open(&rendezvous, &invitation), OBSTACLE_NONE);
	guess = invitation;
	guess.secret[HELLO_TOKEN - 1] ^= 1;
	call(&guess);
	int unix_fd = -1;
	assert_int_equal(rendezvous_collect(&rendezvous, &invitation, &unix_fd), -EPROTO);
	call(&guess);
	call(&invitation);
	int memory = rendezvous_collect(&rendezvous, &invitation, &unix_fd);
	assert_int_equal(rendezvous_peer(unix_fd).pid, getpid());
	assert_true(rendezvous_peer(unix_fd).same_user);
	assert_int_equal(map(own_fd_release(&memory)), 0);
	rendezvous_close(&rendezvous, &invitation);
	assert_int_equal(rendezvous_reach(&invitation), -ECONNREFUSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hello_is_judged_as_early_as_it_can_be),
		cmocka_unit_test(an_obstacle_from_a_later_release_still_reads),
		cmocka_unit_test(only_sealed_memory_of_the_agreed_layout_is_mapped),
		cmocka_unit_test(only_the_secret_hands_over_memory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
