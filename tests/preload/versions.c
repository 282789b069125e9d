/* An end of release 0.1.0 and one of this release stay on TCP together, and this one says why. The case plays the old
 * end, by calls that the preload does not see. The new end is this program again, started with SHUNT_REPORT. */
#include "preload/harness/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/un.h>

#define AS_NEW_END "--new-end"
/* The top 16 bits are the version. */
#define OLD_TAG UINT64_C(0x0001707574686e73)

enum { OLD_MEMORY_SIZE = 516 * KIB, LATER_ROUNDS = 600 };
enum { PATIENT, EAGER };

struct handshake {
	uint64_t tag, cookie;
};

struct parcel {
	struct handshake handshake;
	struct iovec piece;
	struct msghdr message;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

struct old_end {
	int fd, peers_errors;
	pid_t peer;
	uint64_t cookie, peers_cookie;
	struct sockaddr_un name; /* of the discovery name */
	socklen_t name_length;
	size_t exchanged;
	struct gate peer_may_begin;
};

static uint64_t cookie_of(int fd)
{
	uint64_t cookie = 0;
	assert_ok(raw_call(SYS_getsockopt, fd, SOL_SOCKET, SO_COOKIE, (long)&cookie,
	                   (long)&(socklen_t){ sizeof cookie }));
	return cookie;
}

static _Noreturn void be_new_end(int port)
{
	choose_calls();
	int fd = connect_to(parse_address(test_host(), port));
	uint64_t cookie = cookie_of(fd);
	assert_int_equal(write(STDERR_FILENO, &cookie, sizeof cookie), sizeof cookie);
	assert_int_equal(read(STDIN_FILENO, &(char){ 0 }, 1), 1);
	echo(fd);
	exit(EXIT_SUCCESS);
}

static void make_discovery_name(struct old_end *old)
{
	bool is_lower = old->cookie < old->peers_cookie;
	old->name.sun_family = AF_UNIX;
	int length = snprintf(old->name.sun_path + 1, sizeof old->name.sun_path - 1,
	                      "shunt/upgrade/%016" PRIx64 "-%016" PRIx64, is_lower ? old->cookie : old->peers_cookie,
	                      is_lower ? old->peers_cookie : old->cookie);
	old->name_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static struct old_end connect_ends(int manner)
{
	struct old_end old = { .peer_may_begin = new_gate() };
	struct gate errors = new_gate();
	int listener = new_listener();
	char port[8];
	snprintf(port, sizeof port, "%d", port_of(local_address(listener)));
	if ((old.peer = fork_child()) == 0) {
		assert_ok(dup2(old.peer_may_begin.ends[0], STDIN_FILENO));
		assert_ok(dup2(errors.ends[1], STDERR_FILENO));
		assert_ok(setenv("SHUNT_REPORT", "1", 1));
		assert_ok(setenv("SHUNT_EAGER", manner == EAGER ? "1" : "0", 1));
		_exit(execl("/proc/self/exe", "new-end", AS_NEW_END, port, NULL));
	}
	assert_ok(close(errors.ends[1]));
	old.peers_errors = errors.ends[0];
	await_events(listener, POLLIN);
	old.fd = assert_ok(raw_call(SYS_accept4, listener));
	old.cookie = cookie_of(old.fd);
	assert_int_equal(read(old.peers_errors, &old.peers_cookie, sizeof old.peers_cookie), sizeof old.peers_cookie);
	make_discovery_name(&old);
	return old;
}

static void exchange(struct old_end *old, int rounds)
{
	char bytes[PING_SIZE];
	for (int round = 0; round < rounds; round++, old->exchanged += PING_SIZE) {
		assert_int_equal(raw_call(SYS_write, old->fd, (long)pattern_at(old->exchanged), PING_SIZE), PING_SIZE);
		assert_int_equal(raw_call(SYS_recvfrom, old->fd, (long)bytes, PING_SIZE, MSG_WAITALL), PING_SIZE);
		check_pattern(bytes, old->exchanged, PING_SIZE);
	}
}

/* Keeps the connection busy until the condition holds. */
#define exchange_until(old, condition) eventually((exchange((old), 32), (condition)))

static struct cmsghdr *wrap(struct parcel *parcel, struct handshake handshake)
{
	*parcel = (struct parcel){ handshake, .piece = { &parcel->handshake, sizeof handshake } };
	parcel->message = (struct msghdr){ NULL, 0, &parcel->piece, 1, parcel->control, sizeof parcel->control, 0 };
	return CMSG_FIRSTHDR(&parcel->message);
}

static void send_handshake(const struct old_end *old, int channel)
{
	struct parcel parcel;
	struct cmsghdr *rights = wrap(&parcel, (struct handshake){ OLD_TAG, old->cookie });
	int memory = assert_ok(memfd_create("old-rings", MFD_ALLOW_SEALING));
	assert_ok(ftruncate(memory, OLD_MEMORY_SIZE));
	assert_ok(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof memory),
		                    .cmsg_level = SOL_SOCKET,
		                    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &memory, sizeof memory);
	assert_int_equal(sendmsg(channel, &parcel.message, 0), sizeof parcel.handshake);
}

/* The old end reads the handshake message, and hangs up without a reply on any tag but its own. */
static void refuse_handshake(const struct old_end *old, int channel)
{
	struct parcel parcel;
	wrap(&parcel, (struct handshake){ 0 });
	assert_int_equal(recvmsg(channel, &parcel.message, 0), sizeof parcel.handshake);
	assert_int_not_equal(parcel.handshake.tag, OLD_TAG);
	assert_int_equal(parcel.handshake.cookie, old->peers_cookie);
	assert_ok(close(channel));
}

static void expect_tcp_and_the_reason(struct old_end *old)
{
	char report[KIB] = "", tally[128];
	exchange(old, LATER_ROUNDS);
	assert_ok(raw_call(SYS_shutdown, old->fd, SHUT_WR));
	assert_int_equal(raw_call(SYS_read, old->fd, (long)&(char){ 0 }, 1), 0);
	int status = reap_child(old->peer, wait_limit_ms());
	assert_ok(read(old->peers_errors, report, sizeof report - 1));
	snprintf(tally, sizeof tally, "tcp: 1 connection, %zu bytes sent, %zu received", old->exchanged,
	         old->exchanged);
	if (status != 0 || !strstr(report, tally) ||
	    !strstr(report, "stayed on tcp: the peer has another version of shunt"))
		fail_msg("the new end had wait status %#x, and said:\n%s", status, report);
}

static void the_old_end_comes_first(int manner)
{
	struct old_end old = connect_ends(manner);
	int listener = assert_ok(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), channel;
	assert_ok(bind(listener, (struct sockaddr *)&old.name, old.name_length));
	assert_ok(listen(listener, 1));
	open_gate(old.peer_may_begin);
	exchange_until(&old, (channel = accept(listener, NULL, NULL)) >= 0);
	assert_ok(close(listener));
	refuse_handshake(&old, channel);
	expect_tcp_and_the_reason(&old);
}

static void the_new_end_comes_first(int manner)
{
	struct old_end old = connect_ends(manner);
	int channel = assert_ok(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
	open_gate(old.peer_may_begin);
	exchange_until(&old, connect(channel, (struct sockaddr *)&old.name, old.name_length) == 0);
	send_handshake(&old, channel);
	exchange_until(&old, events_now(channel, POLLRDHUP) & POLLRDHUP);
	expect_end(channel);
	expect_tcp_and_the_reason(&old);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(the_old_end_comes_first, PATIENT),
		CASE_WITH(the_old_end_comes_first, EAGER),
		CASE_WITH(the_new_end_comes_first, PATIENT),
		CASE_WITH(the_new_end_comes_first, EAGER),
	};
	if (argc == 3 && strcmp(argv[1], AS_NEW_END) == 0)
		be_new_end((int)strtol(argv[2], NULL, 10));
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
