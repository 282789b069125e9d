/* Each send and receive call, and its flags. */
#include "support/suite.h"

#include <limits.h>
#include <sys/uio.h>

static void every_plain_call_shares_one_stream(void)
{
	struct pair pair = open_pair();
	char bytes[7] = "";
	assert_int_equal(net.send(pair.client, "ab", 2, 0), 2);
	assert_int_equal(net.write(pair.client, "cd", 2), 2);
	assert_int_equal(net.sendto(pair.client, "ef", 2, 0, NULL, 0), 2);
	await_bytes(pair.server, 6);
	assert_int_equal(net.read(pair.server, bytes, 1), 1);
	assert_int_equal(net.recvfrom(pair.server, bytes + 1, 2, 0, NULL, NULL), 2);
	assert_int_equal(net.recv(pair.server, bytes + 3, 3, 0), 3);
	assert_string_equal(bytes, "abcdef");
}

static void a_read_gives_what_there_is(void)
{
	struct pair pair = open_pair();
	char bytes[100];
	send_text(pair.client, "one");
	send_text(pair.client, "two");
	await_bytes(pair.server, 6);
	assert_int_equal(net.recv(pair.server, bytes, sizeof bytes, 0), 6);
	assert_memory_equal(bytes, "onetwo", 6);
}

static void an_empty_send_is_not_end_of_file(void)
{
	struct pair pair = open_pair();
	assert_int_equal(net.send(pair.client, "", 0, 0), 0);
	assert_int_equal(net.writev(pair.client, &(struct iovec){ 0 }, 1), 0);
	expect_nothing_to_read(pair.server);
	expect_working(pair);
}

static void an_empty_read_takes_nothing(void)
{
	struct pair pair = open_pair();
	char byte;
	send_text(pair.client, "kept");
	await_bytes(pair.server, 4);
	assert_int_equal(net.recv(pair.server, &byte, 0, 0), 0);
	expect_text(pair.server, "kept");
}

static void vectors_use_every_element(void)
{
	struct pair pair = open_pair();
	char head[3] = "", tail[10] = "";
	struct iovec out[] = { { NULL, 0 }, { "abc", 3 }, { NULL, 0 }, { "defg", 4 } };
	struct iovec in[] = { { head, 2 }, { NULL, 0 }, { tail, 9 } };
	assert_int_equal(net.writev(pair.client, out, COUNT_OF(out)), 7);
	await_bytes(pair.server, 7);
	assert_int_equal(net.readv(pair.server, in, COUNT_OF(in)), 7);
	assert_string_equal(head, "ab");
	assert_string_equal(tail, "cdefg");
}

static void the_longest_vector_passes_whole(void)
{
	static struct iovec out[IOV_MAX + 1], in[IOV_MAX + 1];
	static uint8_t bytes[IOV_MAX + 1];
	struct pair pair = open_pair();
	for (size_t i = 0; i < COUNT_OF(out); i++) {
		out[i] = (struct iovec){ (void *)pattern_at(i), 1 };
		in[i] = (struct iovec){ &bytes[i], 1 };
	}
	assert_fails(net.writev(pair.client, out, IOV_MAX + 1), EINVAL);
	assert_fails(net.writev(pair.client, out, -1), EINVAL);
	assert_int_equal(net.writev(pair.client, out, IOV_MAX), IOV_MAX);
	assert_fails(net.readv(pair.server, in, IOV_MAX + 1), EINVAL);
	struct msghdr message = { .msg_iov = in, .msg_iovlen = IOV_MAX };
	assert_int_equal(net.recvmsg(pair.server, &message, MSG_WAITALL), IOV_MAX);
	check_pattern(bytes, 0, IOV_MAX);
}

static void recvmsg_obeys_its_argument_and_not_msg_flags(void)
{
	struct pair pair = open_pair();
	char bytes[4], control[64];
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, sizeof bytes }, .msg_iovlen = 1 };
	assert_fails(net.recvmsg(pair.server, &message, MSG_DONTWAIT), EAGAIN);
	send_text(pair.client, "once");
	message.msg_flags = MSG_PEEK;
	assert_int_equal(net.recvmsg(pair.server, &message, MSG_WAITALL), 4);
	assert_int_equal(message.msg_flags, 0);
	expect_nothing_to_read(pair.server);

	message.msg_control = control;
	message.msg_controllen = sizeof control;
	if (!on_kernel())
		assert_fails(net.sendmsg(pair.client, &message, 0), ENOTSUP);
}

static void peek_leaves_the_bytes(void)
{
	struct pair pair = open_pair();
	char bytes[16];
	send_text(pair.client, "first ");
	send_text(pair.client, "second");
	await_bytes(pair.server, 12);
	expect_text(pair.server, "fir");
	for (int again = 0; again < 2; again++) {
		assert_int_equal(net.recv(pair.server, bytes, sizeof bytes, MSG_PEEK), 9);
		assert_memory_equal(bytes, "st second", 9);
	}
	assert_int_equal(events_now(pair.server, POLLIN), POLLIN);
	expect_text(pair.server, "st second");
}

static long receive_eight_with(int fd, int flags)
{
	char bytes[8];
	ssize_t count = net.recv(fd, bytes, sizeof bytes, MSG_WAITALL | flags);
	if (count > 0)
		assert_memory_equal(bytes, "12345678", (size_t)count);
	return count;
}

static long receive_eight(int fd)
{
	return receive_eight_with(fd, 0);
}

static long peek_eight(int fd)
{
	return receive_eight_with(fd, MSG_PEEK);
}

enum { TAKING, PEEKING };

static void waitall_waits_for_the_rest(int how)
{
	struct pair pair = open_pair();
	send_text(pair.client, "123");
	struct task *reader = start_blocked(how == PEEKING ? peek_eight : receive_eight, pair.server);
	send_text(pair.client, "45");
	await_blocked(reader);
	send_text(pair.client, "6789");
	assert_int_equal(finish_woken(reader), 8);
	expect_text(pair.server, how == PEEKING ? "123456789" : "9");
}

static void waitall_stops_at_end_of_file(int how)
{
	struct pair pair = open_pair();
	send_text(pair.client, "123");
	struct task *reader = start_blocked(how == PEEKING ? peek_eight : receive_eight, pair.server);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_woken(reader), 3);
}

static void dontwait_overrides_waitall(void)
{
	struct pair pair = open_pair();
	send_text(pair.client, "123");
	await_bytes(pair.server, 3);
	assert_int_equal(receive_eight_with(pair.server, MSG_DONTWAIT), 3);
}

static void one_call_moves_more_than_the_buffers_hold(void)
{
	static uint8_t bytes[BEYOND_BUFFERS];
	struct pair pair = open_tight_pair();
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	assert_int_equal(net.recv(pair.server, bytes, sizeof bytes, MSG_WAITALL), sizeof bytes);
	assert_int_equal(finish_woken(sender), sizeof bytes);
	check_pattern(bytes, 0, sizeof bytes);
}

static void a_nonblocking_send_gives_a_short_count(void)
{
	struct pair pair = open_tight_pair();
	set_nonblocking(pair.client, true);
	assert_fails(receive_byte(pair.client), EAGAIN);
	size_t taken = assert_ok(send_beyond_buffers(pair.client));
	assert_in_range(taken, 1, BEYOND_BUFFERS - 1);
	/* The sender makes no further call, yet all that it handed over arrives. */
	expect_pattern(pair.server, 0, taken);
	expect_nothing_to_read(pair.server);
}

static void blocking_can_be_turned_back_on(void)
{
	struct pair pair = open_pair();
	set_nonblocking(pair.server, true);
	set_nonblocking(pair.server, false);
	struct task *reader = start_blocked(receive_byte, pair.server);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(reader), 1);
}

static void a_full_direction_does_not_hold_up_the_other(void)
{
	struct pair pair = open_tight_pair();
	size_t taken = fill(pair.client);
	send_text(pair.server, "back");
	expect_text(pair.client, "back");
	expect_pattern(pair.server, 0, taken);
	expect_working(pair);
}

static void flags_without_meaning_are_ignored(void)
{
	struct pair pair = open_pair();
	assert_int_equal(net.send(pair.client, "abc", 3, MSG_WAITALL | MSG_NOSIGNAL | MSG_CONFIRM), 3);
	expect_text(pair.server, "abc");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(every_plain_call_shares_one_stream),
		CASE(a_read_gives_what_there_is),
		CASE(an_empty_send_is_not_end_of_file),
		CASE(an_empty_read_takes_nothing),
		CASE(vectors_use_every_element),
		CASE(the_longest_vector_passes_whole),
		CASE(recvmsg_obeys_its_argument_and_not_msg_flags),
		CASE(peek_leaves_the_bytes),
		CASE_WITH(waitall_waits_for_the_rest, TAKING),
		CASE_WITH(waitall_waits_for_the_rest, PEEKING),
		CASE_WITH(waitall_stops_at_end_of_file, TAKING),
		CASE_WITH(waitall_stops_at_end_of_file, PEEKING),
		CASE(dontwait_overrides_waitall),
		CASE(one_call_moves_more_than_the_buffers_hold),
		CASE(a_nonblocking_send_gives_a_short_count),
		CASE(blocking_can_be_turned_back_on),
		CASE(a_full_direction_does_not_hold_up_the_other),
		CASE(flags_without_meaning_are_ignored),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
