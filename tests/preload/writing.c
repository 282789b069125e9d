/* Every variant of a write keeps its place in the stream. */
#include "preload/harness/suite.h"

#include <aio.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

int __dprintf_chk(int fd, int flag, const char *format, ...);
int __vdprintf_chk(int fd, int flag, const char *format, va_list arguments);

#define TEXT "during "
enum { LENGTH = sizeof TEXT - 1, HEAD = 3 };

/* clang-format off */
enum spelling {
	WRITE, SEND, SENDTO, SENDMSG, WRITEV, PWRITEV2, PWRITEV64V2, SENDMMSG, SENDFILE, SENDFILE64,
	/* These may return the connection to TCP. */
	SYSCALL_WRITE, SYSCALL_WRITEV, SYSCALL_SENDTO, SYSCALL_SENDMSG, SYSCALL_SENDMMSG, SYSCALL_SENDFILE,
	SPLICE, AIO_WRITE, LIO_LISTIO, FDOPEN, DPRINTF, DPRINTF_CHK, VDPRINTF, VDPRINTF_CHK, STANDARD_OUTPUT,
};
/* clang-format on */

static struct iovec pieces[] = { { TEXT, HEAD }, { &TEXT[HEAD], LENGTH - HEAD } };

static int file_holding(const void *bytes, size_t length)
{
	int file = assert_ok(memfd_create("file", 0));
	assert_int_equal(pwrite(file, bytes, length, 0), length);
	return file;
}

static long in_a_batch(int fd, enum spelling how)
{
	struct mmsghdr batch[] = { { .msg_hdr = { .msg_iov = &pieces[0], .msg_iovlen = 1 } },
		                   { .msg_hdr = { .msg_iov = &pieces[1], .msg_iovlen = 1 } } };
	assert_int_equal(how == SENDMMSG ? sendmmsg(fd, batch, 2, 0) : syscall(SYS_sendmmsg, fd, batch, 2, 0), 2);
	assert_int_equal(batch[0].msg_len, HEAD);
	return batch[0].msg_len + batch[1].msg_len;
}

static long from_a_pipe(int fd)
{
	struct gate pipe = new_gate();
	assert_int_equal(write(pipe.ends[1], TEXT, LENGTH), LENGTH);
	return splice(pipe.ends[0], NULL, fd, NULL, LENGTH, 0);
}

static long asynchronously(int fd, enum spelling how)
{
	skip_under_thread_sanitizer("libc starts a thread behind its back");
	struct aiocb request = { .aio_fildes = fd, .aio_buf = TEXT, .aio_nbytes = LENGTH, .aio_lio_opcode = LIO_WRITE };
	assert_ok(how == AIO_WRITE ? aio_write(&request)
	                           : lio_listio(LIO_WAIT, (struct aiocb *[]){ &request }, 1, NULL));
	eventually(aio_error(&request) != EINPROGRESS);
	return aio_return(&request);
}

static long through_stream(FILE *stream)
{
	assert_non_null(stream);
	int count = fprintf(stream, "%s", TEXT);
	assert_ok(fflush(stream));
	return count;
}

static long with_a_list(int fd, enum spelling how, ...)
{
	va_list arguments;
	va_start(arguments, how);
	int count = how == VDPRINTF ? vdprintf(fd, "%s", arguments) : __vdprintf_chk(fd, 1, "%s", arguments);
	va_end(arguments);
	return count;
}

static long write_by(enum spelling how, int fd)
{
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
	switch (how) {
	case WRITE:
		return write(fd, TEXT, LENGTH);
	case SEND:
		return send(fd, TEXT, LENGTH, MSG_NOSIGNAL);
	case SENDTO:
		return sendto(fd, TEXT, LENGTH, 0, NULL, 0);
	case SENDMSG:
		return sendmsg(fd, &message, 0);
	case WRITEV:
		return writev(fd, pieces, 2);
	case PWRITEV2:
		return pwritev2(fd, pieces, 2, -1, 0);
	case PWRITEV64V2:
		return pwritev64v2(fd, pieces, 2, -1, 0);
	case SENDMMSG:
	case SYSCALL_SENDMMSG:
		return in_a_batch(fd, how);
	case SENDFILE:
		return sendfile(fd, file_holding(TEXT, LENGTH), NULL, LENGTH);
	case SENDFILE64:
		return sendfile64(fd, file_holding(TEXT, LENGTH), &(off64_t){ 0 }, LENGTH);
	case SYSCALL_WRITE:
		return syscall(SYS_write, fd, TEXT, (size_t)LENGTH);
	case SYSCALL_WRITEV:
		return syscall(SYS_writev, fd, pieces, 2L);
	case SYSCALL_SENDTO:
		return syscall(SYS_sendto, fd, TEXT, (size_t)LENGTH, 0, NULL, 0);
	case SYSCALL_SENDMSG:
		return syscall(SYS_sendmsg, fd, &message, 0);
	case SYSCALL_SENDFILE:
		return syscall(SYS_sendfile, fd, file_holding(TEXT, LENGTH), NULL, (size_t)LENGTH);
	case SPLICE:
		return from_a_pipe(fd);
	case AIO_WRITE:
	case LIO_LISTIO:
		return asynchronously(fd, how);
	case FDOPEN:
		return through_stream(fdopen(fd, "w"));
	case DPRINTF:
		return dprintf(fd, "%s", TEXT);
	case DPRINTF_CHK:
		return __dprintf_chk(fd, 1, "%s", TEXT);
	case VDPRINTF:
	case VDPRINTF_CHK:
		return with_a_list(fd, how, TEXT);
	case STANDARD_OUTPUT:
		assert_ok(dup2(fd, STDOUT_FILENO));
		return through_stream(stdout);
	}
	return -1;
}

static void a_write_keeps_its_place(int how)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "before ");
	assert_int_equal(assert_ok(write_by(how, pair.client)), LENGTH);
	send_text(pair.client, "after");
	expect_text(pair.server, "before " TEXT "after");
	if (how < SYSCALL_WRITE)
		expect_on_ring(pair.client);
	expect_working(pair);
}

/* The stream goes round the preload whenever it is flushed, however busy the connection has been since. */
static void a_stdio_stream_keeps_its_place_for_good(void)
{
	struct pair pair = open_pair();
	FILE *stream = fdopen(pair.client, "w");
	for (int round = 0; round < 300; round++) {
		expect_working(pair);
		through_stream(stream);
		expect_text(pair.server, TEXT);
	}
	assert_ok(fclose(stream));
	expect_end(pair.server);
}

static void sendfile_moves_the_right_offset(void)
{
	struct pair pair = open_pair();
	int file = file_holding("0123456789", 10);
	off_t offset = 6;
	assert_int_equal(sendfile(pair.client, file, NULL, 3), 3);
	assert_int_equal(sendfile(pair.client, file, &offset, 100), 4);
	assert_int_equal(sendfile(pair.client, file, &offset, 100), 0);
	assert_int_equal(offset, 10);
	assert_int_equal(lseek(file, 0, SEEK_CUR), 3);
	assert_fails(sendfile(pair.client, -1, NULL, 1), EBADF);
	expect_text(pair.server, "0126789");
	expect_on_ring(pair.client);
}

static void a_short_sendfile_skips_nothing(void)
{
	struct pair pair = open_tight_pair();
	int file = file_holding(pattern_at(0), BEYOND_BUFFERS);
	set_nonblocking(pair.client, true);
	for (size_t sent = 0; sent < BEYOND_BUFFERS;) {
		await_events(pair.client, POLLOUT);
		size_t count = assert_ok(sendfile(pair.client, file, NULL, BEYOND_BUFFERS));
		expect_pattern(pair.server, sent, count);
		sent += count;
		assert_int_equal(lseek(file, 0, SEEK_CUR), sent);
	}
}

static void a_write_at_an_offset_is_refused(void)
{
	struct pair pair = open_pair();
	assert_fails(pwrite(pair.client, "x", 1, 0), ESPIPE);
	assert_fails(pwritev2(pair.client, pieces, 2, 0, 0), ESPIPE);
	expect_nothing_to_read(pair.server);
	expect_working(pair);
}

#define WRITES_BY(how) CASE_WITH(a_write_keeps_its_place, how)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		WRITES_BY(WRITE),
		WRITES_BY(SEND),
		WRITES_BY(SENDTO),
		WRITES_BY(SENDMSG),
		WRITES_BY(WRITEV),
		WRITES_BY(PWRITEV2),
		WRITES_BY(PWRITEV64V2),
		WRITES_BY(SENDMMSG),
		WRITES_BY(SENDFILE),
		WRITES_BY(SENDFILE64),
		WRITES_BY(SYSCALL_WRITE),
		WRITES_BY(SYSCALL_WRITEV),
		WRITES_BY(SYSCALL_SENDTO),
		WRITES_BY(SYSCALL_SENDMSG),
		WRITES_BY(SYSCALL_SENDMMSG),
		WRITES_BY(SYSCALL_SENDFILE),
		WRITES_BY(SPLICE),
		WRITES_BY(AIO_WRITE),
		WRITES_BY(LIO_LISTIO),
		WRITES_BY(FDOPEN),
		WRITES_BY(DPRINTF),
		WRITES_BY(DPRINTF_CHK),
		WRITES_BY(VDPRINTF),
		WRITES_BY(VDPRINTF_CHK),
		WRITES_BY(STANDARD_OUTPUT),
		CASE(a_stdio_stream_keeps_its_place_for_good),
		CASE(sendfile_moves_the_right_offset),
		CASE(a_short_sendfile_skips_nothing),
		CASE(a_write_at_an_offset_is_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
