/* Every variant of a read takes the next bytes of the stream. */
#include "preload/harness/suite.h"

#include <aio.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/wait.h>

ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room);
ssize_t __recv_chk(int fd, void *bytes, size_t length, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *bytes, size_t length, size_t room, int flags, struct sockaddr *from,
                       socklen_t *from_length);

#define TEXT "during "
enum { LENGTH = sizeof TEXT - 1, HEAD = 3 };

/* clang-format off */
enum spelling {
	READ, READ_CHK, RECV, RECV_CHK, RECVFROM, RECVFROM_CHK, RECVMSG, READV, PREADV2, PREADV64V2, RECVMMSG,
	/* These may return the connection to TCP. */
	SYSCALL_READ, SYSCALL_READV, SYSCALL_RECVFROM, SYSCALL_RECVMSG, SYSCALL_RECVMMSG,
	SPLICE, SENDFILE, AIO_READ, FDOPEN, STANDARD_INPUT,
};
/* clang-format on */

static char bytes[LENGTH + 1];
static struct iovec pieces[] = { { bytes, HEAD }, { bytes + HEAD, LENGTH - HEAD } };
static enum spelling spelling;

static long in_a_batch(int fd)
{
	struct mmsghdr batch[] = { { .msg_hdr = { .msg_iov = &pieces[0], .msg_iovlen = 1 } },
		                   { .msg_hdr = { .msg_iov = &pieces[1], .msg_iovlen = 1 } } };
	long count =
		spelling == RECVMMSG ? recvmmsg(fd, batch, 2, 0, NULL) : syscall(SYS_recvmmsg, fd, batch, 2, 0, NULL);
	assert_int_equal(count, 2);
	assert_int_equal(batch[0].msg_len, HEAD);
	return batch[0].msg_len + batch[1].msg_len;
}

static long into_a_pipe(int fd)
{
	struct gate pipe = new_gate();
	assert_ok(spelling == SPLICE ? splice(fd, NULL, pipe.ends[1], NULL, LENGTH, 0)
	                             : sendfile(pipe.ends[1], fd, NULL, LENGTH));
	return read(pipe.ends[0], bytes, LENGTH);
}

static long asynchronously(int fd)
{
	skip_under_thread_sanitizer("libc starts a thread behind its back");
	struct aiocb request = { .aio_fildes = fd, .aio_buf = bytes, .aio_nbytes = LENGTH };
	assert_ok(aio_read(&request));
	eventually(aio_error(&request) != EINPROGRESS);
	return aio_return(&request);
}

static long through_stream(FILE *stream)
{
	assert_non_null(stream);
	assert_int_equal(setvbuf(stream, NULL, _IONBF, 0), 0);
	return (long)fread(bytes, 1, LENGTH, stream);
}

static long read_text(int fd)
{
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
	switch (spelling) {
	case READ:
		return read(fd, bytes, LENGTH);
	case READ_CHK:
		return __read_chk(fd, bytes, LENGTH, sizeof bytes);
	case RECV:
		return recv(fd, bytes, LENGTH, 0);
	case RECV_CHK:
		return __recv_chk(fd, bytes, LENGTH, sizeof bytes, 0);
	case RECVFROM:
		return recvfrom(fd, bytes, LENGTH, 0, NULL, NULL);
	case RECVFROM_CHK:
		return __recvfrom_chk(fd, bytes, LENGTH, sizeof bytes, 0, NULL, NULL);
	case RECVMSG:
		return recvmsg(fd, &message, 0);
	case READV:
		return readv(fd, pieces, 2);
	case PREADV2:
		return preadv2(fd, pieces, 2, -1, 0);
	case PREADV64V2:
		return preadv64v2(fd, pieces, 2, -1, 0);
	case RECVMMSG:
	case SYSCALL_RECVMMSG:
		return in_a_batch(fd);
	case SYSCALL_READ:
		return syscall(SYS_read, fd, bytes, (size_t)LENGTH);
	case SYSCALL_READV:
		return syscall(SYS_readv, fd, pieces, 2L);
	case SYSCALL_RECVFROM:
		return syscall(SYS_recvfrom, fd, bytes, (size_t)LENGTH, 0, NULL, NULL);
	case SYSCALL_RECVMSG:
		return syscall(SYS_recvmsg, fd, &message, 0);
	case SPLICE:
	case SENDFILE:
		return into_a_pipe(fd);
	case AIO_READ:
		return asynchronously(fd);
	case FDOPEN:
		return through_stream(fdopen(fd, "r"));
	case STANDARD_INPUT:
		assert_ok(dup2(fd, STDIN_FILENO));
		return through_stream(stdin);
	}
	return -1;
}

static void a_read_takes_the_next_bytes(int how)
{
	struct pair pair = open_pair();
	spelling = how;
	send_by_ring(pair.client, "before " TEXT "after");
	expect_text(pair.server, "before ");
	assert_int_equal(assert_ok(read_text(pair.server)), LENGTH);
	assert_string_equal(bytes, TEXT);
	expect_text(pair.server, "after");
	if (how < SYSCALL_READ)
		expect_on_ring(pair.server);
	expect_working(pair);
}

static void a_read_waits_for_bytes(int how)
{
	struct pair pair = open_pair();
	spelling = how;
	struct task *reader = start_blocked(read_text, pair.server);
	send_text(pair.client, TEXT);
	assert_int_equal(finish_woken(reader), LENGTH);
	assert_string_equal(bytes, TEXT);
	if (how < SYSCALL_READ)
		expect_on_ring(pair.server);
}

static void overflow(int fd)
{
	assert_ok(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	assert_ok(dup2(open("/dev/null", O_WRONLY), STDERR_FILENO));
	if (spelling == READ_CHK)
		__read_chk(fd, bytes, 2, 1);
	else if (spelling == RECV_CHK)
		__recv_chk(fd, bytes, 2, 1, 0);
	else
		__recvfrom_chk(fd, bytes, 2, 1, 0, NULL, NULL);
}

static void a_fortified_read_still_checks_its_buffer(int how)
{
	if (sanitized())
		skip_by_design("a sanitizer's runtime may take the call, and drop the check");
	spelling = how;
	int status = reap_child(start_warm_peer(NULL, overflow).pid, wait_limit_ms());
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void a_read_gives_no_address_or_control_data(void)
{
	struct pair pair = open_pair();
	struct address from = { .length = sizeof from.v6 };
	char control[64];
	struct msghdr message = { &from.any, sizeof from.v6, pieces, 1, control, sizeof control, -1 };
	send_by_ring(pair.client, "ab");
	assert_int_equal(recvfrom(pair.server, bytes, 1, 0, &from.any, &from.length), 1);
	assert_int_equal(from.length, 0);
	assert_int_equal(recvmsg(pair.server, &message, 0), 1);
	assert_int_equal(message.msg_namelen, 0);
	assert_int_equal(message.msg_controllen, 0);
	assert_int_equal(message.msg_flags, 0);
}

static void a_batch_stops_at_what_there_is(void)
{
	struct pair pair = open_pair();
	struct mmsghdr batch[] = { { .msg_hdr = { .msg_iov = &pieces[0], .msg_iovlen = 1 } },
		                   { .msg_hdr = { .msg_iov = &pieces[1], .msg_iovlen = 1 } } };
	assert_fails(recvmmsg(pair.server, batch, 2, MSG_DONTWAIT, NULL), EAGAIN);
	send_by_ring(pair.client, "ab");
	assert_int_equal(recvmmsg(pair.server, batch, 2, MSG_WAITFORONE, NULL), 1);
	assert_int_equal(batch[0].msg_len, 2);
}

static void msg_trunc_discards(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "dropkeep");
	assert_int_equal(recv(pair.server, bytes, 4, MSG_TRUNC), 4);
	assert_string_equal(bytes, "");
	expect_text(pair.server, "keep");
}

static void refused_reads_take_nothing(void)
{
	struct pair pair = open_pair();
	assert_fails(preadv2(pair.server, pieces, 2, -1, RWF_NOWAIT), EAGAIN);
	assert_int_equal(read(pair.server, bytes, 0), 0);
	send_by_ring(pair.client, "kept");
	assert_fails(preadv2(pair.server, pieces, 2, 0, 0), ESPIPE);
	assert_fails(recv(pair.server, bytes, 1, MSG_ERRQUEUE), EAGAIN);
	assert_fails(recv(pair.server, bytes, 1, MSG_OOB), EINVAL);
	expect_text(pair.server, "kept");
}

static void a_read_with_no_room_finds_the_urgent_byte(int is_warm)
{
	struct pair pair = is_warm ? open_pair() : open_cold_pair();
	assert_int_equal(send(pair.client, "ab!", 3, MSG_OOB), 3);
	assert_true(await_events(pair.server, POLLPRI) & POLLPRI);
	expect_text(pair.server, "ab");
	assert_int_equal(recv(pair.server, bytes, 0, MSG_DONTWAIT), 0);
	assert_int_equal(recv(pair.server, bytes, 1, MSG_OOB), 1);
	assert_int_equal(recv(pair.server, bytes, 0, MSG_DONTWAIT), 0);
	set_zero_linger(pair.client);
	assert_ok(close(pair.client));
	assert_true(await_events(pair.server, 0) & POLLERR);
	assert_int_equal(recv(pair.server, bytes, 0, MSG_DONTWAIT), 0);
	assert_int_equal(get_option(pair.server, SOL_SOCKET, SO_ERROR), ECONNRESET);
}

#define READS_BY(how) CASE_WITH(a_read_takes_the_next_bytes, how), CASE_WITH(a_read_waits_for_bytes, how)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		READS_BY(READ),
		READS_BY(READ_CHK),
		READS_BY(RECV),
		READS_BY(RECV_CHK),
		READS_BY(RECVFROM),
		READS_BY(RECVFROM_CHK),
		READS_BY(RECVMSG),
		READS_BY(READV),
		READS_BY(PREADV2),
		READS_BY(PREADV64V2),
		READS_BY(RECVMMSG),
		READS_BY(SYSCALL_READ),
		READS_BY(SYSCALL_READV),
		READS_BY(SYSCALL_RECVFROM),
		READS_BY(SYSCALL_RECVMSG),
		READS_BY(SYSCALL_RECVMMSG),
		READS_BY(SPLICE),
		READS_BY(SENDFILE),
		READS_BY(AIO_READ),
		READS_BY(FDOPEN),
		READS_BY(STANDARD_INPUT),
		CASE_WITH(a_fortified_read_still_checks_its_buffer, READ_CHK),
		CASE_WITH(a_fortified_read_still_checks_its_buffer, RECV_CHK),
		CASE_WITH(a_fortified_read_still_checks_its_buffer, RECVFROM_CHK),
		CASE(a_read_gives_no_address_or_control_data),
		CASE(a_batch_stops_at_what_there_is),
		CASE(msg_trunc_discards),
		CASE(refused_reads_take_nothing),
		CASE_WITH(a_read_with_no_room_finds_the_urgent_byte, false),
		CASE_WITH(a_read_with_no_room_finds_the_urgent_byte, true),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
