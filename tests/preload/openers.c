/* Every way to make a descriptor works while the preload's own fill the table, and gives a number that leads to the new
 * file, even if a socket had it and was closed unseen. */
#include "preload/harness/suite.h"

#include <dirent.h>
#include <mntent.h>
#include <mqueue.h>
#include <pty.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

enum { LIMIT = 128, PAIRS = 4 };

int __open(const char *path, int flags, ...);
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int folder, const char *path, int flags);
int __openat64_2(int folder, const char *path, int flags);
int __pipe(int ends[2]);

static const char null[] = "/dev/null";
static char name[64];
static int ends[2], carrier[2];

static int of_stream(FILE *stream)
{
	return stream ? fileno(stream) : -1;
}

static int of_folder(DIR *folder)
{
	return folder ? dirfd(folder) : -1;
}

static int of_pair(long result)
{
	return result < 0 ? -1 : ends[0];
}

static char *template_with(const char *suffix)
{
	snprintf(name, sizeof name, "/tmp/shunt-test-XXXXXX%s", suffix);
	return name;
}

static char *unique_name(void)
{
	snprintf(name, sizeof name, "/shunt-test-%d-%lld", getpid(), (long long)now_ms());
	return name;
}

static int removed(int fd, int (*remove_name)(const char *name))
{
	if (fd >= 0)
		assert_ok(remove_name(name));
	return fd;
}

enum { BY_RECVMSG, BY_RECVMMSG, BY_NUMBER };

static int passed_descriptor(int how)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .header = {
			      .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	struct mmsghdr batch = { .msg_hdr = { .msg_iov = &(struct iovec){ name, 1 },
		                              .msg_iovlen = 1,
		                              .msg_control = &control,
		                              .msg_controllen = sizeof control } };
	int fd = carrier[0];
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	assert_ok(sendmsg(carrier[0], &batch.msg_hdr, 0));
	assert_ok(how == BY_RECVMSG    ? recvmsg(carrier[1], &batch.msg_hdr, 0)
	          : how == BY_RECVMMSG ? recvmmsg(carrier[1], &batch, 1, 0, NULL)
	                               : syscall(SYS_recvmsg, carrier[1], &batch.msg_hdr, 0));
	memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
	return fd;
}

/* The name, how many numbers it needs, and an expression for the first. A second that stays open is ends[1]. */
/* clang-format off */
#define OPENERS(X) \
	X(OPEN, 1, open(null, O_RDONLY)) \
	X(OPEN64, 1, open64(null, O_RDONLY)) \
	X(OPEN_ALIAS, 1, __open(null, O_RDONLY)) \
	X(OPEN_FORTIFIED, 1, __open_2(null, O_RDONLY)) \
	X(OPEN64_FORTIFIED, 1, __open64_2(null, O_RDONLY)) \
	X(OPENAT, 1, openat(AT_FDCWD, null, O_RDONLY)) \
	X(OPENAT64, 1, openat64(AT_FDCWD, null, O_RDONLY)) \
	X(OPENAT_FORTIFIED, 1, __openat_2(AT_FDCWD, null, O_RDONLY)) \
	X(OPENAT64_FORTIFIED, 1, __openat64_2(AT_FDCWD, null, O_RDONLY)) \
	X(CREAT, 1, creat(null, 0)) \
	X(FOPEN, 1, of_stream(fopen(null, "r"))) \
	X(FOPEN64, 1, of_stream(fopen64(null, "r"))) \
	X(SETMNTENT, 1, of_stream(setmntent(null, "r"))) \
	X(TMPFILE, 1, of_stream(tmpfile())) \
	X(POPEN, 2, of_stream(popen("exit", "r"))) \
	X(OPENDIR, 1, of_folder(opendir("/"))) \
	X(MKSTEMP, 1, removed(mkstemp(template_with("")), unlink)) \
	X(MKOSTEMP, 1, removed(mkostemp(template_with(""), O_CLOEXEC), unlink)) \
	X(MKSTEMPS, 1, removed(mkstemps(template_with(".txt"), 4), unlink)) \
	X(MKOSTEMPS, 1, removed(mkostemps(template_with(".c"), 2, O_CLOEXEC), unlink)) \
	X(SHM_OPEN, 1, removed(shm_open(unique_name(), O_RDWR | O_CREAT | O_EXCL, 0600), shm_unlink)) \
	X(MQ_OPEN, 1, removed(mq_open(unique_name(), O_RDWR | O_CREAT | O_EXCL, 0600, NULL), mq_unlink)) \
	X(MEMFD, 1, memfd_create("test", 0)) \
	X(EVENTFD, 1, eventfd(0, 0)) \
	X(TIMERFD, 1, timerfd_create(CLOCK_MONOTONIC, 0)) \
	X(SIGNALFD, 1, signalfd(-1, &(sigset_t){ 0 }, 0)) \
	X(INOTIFY, 1, inotify_init1(0)) \
	X(OPENPT, 1, posix_openpt(O_RDWR | O_NOCTTY)) \
	X(OPENPTY, 2, of_pair(openpty(&ends[0], &ends[1], NULL, NULL, NULL))) \
	X(PIPE, 2, of_pair(pipe(ends))) \
	X(PIPE_ALIAS, 2, of_pair(__pipe(ends))) \
	X(PIPE2, 2, of_pair(pipe2(ends, O_CLOEXEC))) \
	X(SOCKETPAIR, 2, of_pair(socketpair(AF_UNIX, SOCK_STREAM, 0, ends))) \
	X(UDP_SOCKET, 1, socket(AF_INET, SOCK_DGRAM, 0)) \
	X(EPOLL_CREATE, 1, epoll_create(1)) \
	X(EPOLL_CREATE1, 1, epoll_create1(0)) \
	X(DUP, 1, dup(carrier[0])) \
	X(DUPFD, 1, fcntl(carrier[0], F_DUPFD_CLOEXEC, 0)) \
	X(OPENAT_BY_NUMBER, 1, (int)syscall(SYS_openat, AT_FDCWD, null, O_RDONLY)) \
	X(MEMFD_BY_NUMBER, 1, (int)syscall(SYS_memfd_create, "test", 0)) \
	X(PIPE_BY_NUMBER, 2, of_pair(syscall(SYS_pipe2, ends, 0))) \
	X(SOCKETPAIR_BY_NUMBER, 2, of_pair(syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends)))

/* The kernel drops a passed descriptor that finds no number, so these cannot be tried again. */
#define RECEIVERS(X) \
	X(RECVMSG, 1, passed_descriptor(BY_RECVMSG)) \
	X(RECVMMSG, 1, passed_descriptor(BY_RECVMMSG)) \
	X(RECVMSG_BY_NUMBER, 1, passed_descriptor(BY_NUMBER))

#define NAME(opener, numbers, call) opener,
#define NUMBERS(opener, numbers, call) numbers,
#define CALL(opener, numbers, call) case opener: return call;
enum { OPENERS(NAME) RECEIVERS(NAME) };
static const int numbers_needed[] = { OPENERS(NUMBERS) RECEIVERS(NUMBERS) };

static int open_by(int opener)
{
	ends[1] = -1;
	switch (opener) {
	OPENERS(CALL) RECEIVERS(CALL) // NOLINT(cert-env33-c): popen is under test
	default: return -1;
	}
}
/* clang-format on */

struct busy_process {
	struct pair pairs[PAIRS];
	int descriptors; /* the program's own */
};

static struct busy_process become_busy(void)
{
	struct busy_process process;
	limit_descriptors(LIMIT);
	assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, carrier));
	for (int i = 0; i < PAIRS; i++)
		process.pairs[i] = open_cold_pair();
	process.descriptors = 0;
	for (int fd = 0; fd < LIMIT; fd++)
		process.descriptors += raw_call(SYS_fcntl, fd, F_GETFD) >= 0;
	for (int i = 0; i < PAIRS; i++)
		warm_up(process.pairs[i]);
	return process;
}

/* Unseen by the preload, which would give its descriptors back early. Under it, no number is then free. */
static void fill_table_but(const struct busy_process *process, int spare)
{
	int missing = LIMIT - process->descriptors - spare;
	while (missing > 0 && raw_call(SYS_dup, carrier[0]) >= 0)
		missing--;
	if (on_preload() && missing == 0)
		mark_inconclusive();
}

static _Noreturn void finish(const struct busy_process *process)
{
	for (int i = 0; i < PAIRS; i++)
		expect_working(process->pairs[i]);
	exit_child(); /* the search for leaks needs descriptors */
}

static void finds_room(int opener)
{
	struct busy_process process = become_busy();
	fill_table_but(&process, numbers_needed[opener]);
	assert_ok(open_by(opener));
	finish(&process);
}

static void freopen_finds_room(void)
{
	FILE *stream = fopen(null, "r");
	int fd = assert_ok(of_stream(stream));
	struct busy_process process = become_busy();
	fill_table_but(&process, 1);
	assert_ptr_equal(freopen("/dev/zero", "r", stream), stream);
	assert_int_equal(fileno(stream), fd);
	assert_int_equal(fgetc(stream), 0);
	finish(&process);
}

static void the_real_limit_still_gives_emfile(void)
{
	struct busy_process process = become_busy();
	int opened = 0;
	while (open(null, O_RDONLY) >= 0)
		opened++;
	assert_int_equal(errno, EMFILE);
	assert_int_equal(opened, LIMIT - process.descriptors);
	assert_fails(mkstemp(template_with("")), EMFILE);
	assert_fails(pipe(ends), EMFILE);
	finish(&process);
}

/* A raw call stands for the opens inside libc, as by dlopen and getaddrinfo, which nobody can try again. */
static void the_last_numbers_are_free_for_unseen_calls(void)
{
	enum { LAST = LIMIT / 8 - 2 };
	struct busy_process process = become_busy();
	for (int held = process.descriptors; held < LIMIT - LAST; held++)
		assert_ok(open(null, O_RDONLY));
	for (int i = 0; i < LAST; i++)
		assert_ok(raw_call(SYS_dup, carrier[0]));
	finish(&process);
}

/* The kernel closes the descriptors for which it finds no number, so this call cannot be tried again. */
static void a_batch_of_passed_descriptors_arrives_whole(int how)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(LIMIT * sizeof(int))];
	} control = { 0 };
	struct busy_process process = become_busy();
	const size_t size = (size_t)(LIMIT - process.descriptors) * sizeof(int);
	struct mmsghdr batch = { .msg_hdr = { .msg_control = &control, .msg_controllen = CMSG_SPACE(size) } };
	control.header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
	for (size_t at = 0; at < size; at += sizeof(int))
		memcpy(control.bytes + CMSG_LEN(at), &carrier[0], sizeof(int));
	assert_ok(sendmsg(carrier[0], &batch.msg_hdr, 0));
	assert_ok(how == BY_RECVMSG    ? recvmsg(carrier[1], &batch.msg_hdr, 0)
	          : how == BY_RECVMMSG ? recvmmsg(carrier[1], &batch, 1, 0, NULL)
	                               : syscall(SYS_recvmsg, carrier[1], &batch.msg_hdr, 0));
	assert_false(batch.msg_hdr.msg_flags & MSG_CTRUNC);
	assert_int_equal(control.header.cmsg_len, CMSG_LEN(size));
	finish(&process);
}

static void receiving_what_cannot_fill_the_table_leaves_the_ring_alone(void)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(LIMIT * sizeof(int))];
	struct msghdr few = { .msg_control = control, .msg_controllen = CMSG_SPACE(sizeof(int)) };
	struct msghdr many = { .msg_control = control, .msg_controllen = sizeof control };
	struct busy_process process = become_busy();
	int udp = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	assert_fails(recvmsg(carrier[1], &few, MSG_DONTWAIT), EAGAIN);
	assert_fails(recvmsg(udp, &many, MSG_DONTWAIT), EAGAIN);
	send_by_ring(process.pairs[PAIRS - 1].client, "still");
}

/* poll takes no more entries than the process may have descriptors, so sandboxes that set that limit use select. */
static void select_works_under_a_limit_of_zero(void)
{
	struct pair pair = open_pair();
	fd_set readable;
	FD_ZERO(&readable);
	send_by_ring(pair.client, "x");
	limit_descriptors(0);
	for (int round = 0; round < 3; round++) {
		FD_SET(pair.server, &readable);
		assert_int_equal(select(pair.server + 1, &readable, NULL, NULL, NULL), 1);
		expect_text(pair.server, "x");
		assert_int_equal(select(pair.server + 1, &readable, NULL, NULL, &(struct timeval){ 0, 1 }), 0);
		send_text(pair.client, "x");
	}
	exit_child(); /* the search for leaks needs descriptors */
}

enum { SETRLIMIT, PRLIMIT, PRLIMIT_BY_NUMBER };

static void set_limit(int how, rlim_t soft)
{
	struct rlimit limit;
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = soft;
	assert_ok(how == SETRLIMIT ? setrlimit(RLIMIT_NOFILE, &limit)
	          : how == PRLIMIT ? prlimit(getpid(), RLIMIT_NOFILE, &limit, NULL)
	                           : syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, NULL));
}

static void a_lowered_limit_is_all_the_programs(int how)
{
	struct busy_process process = become_busy();
	set_limit(how, LIMIT - 1);
	for (int held = process.descriptors; held < LIMIT - 1; held++)
		assert_ok(raw_call(SYS_dup, carrier[0]));
	finish(&process);
}

static void other_opens_and_limits_leave_the_ring_alone(void)
{
	limit_descriptors(LIMIT);
	struct pair pair = open_pair();
	limit_descriptors(2 * LIMIT);
	assert_ok(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	assert_fails(open("/dev/null/none", O_RDONLY), ENOTDIR);
	assert_ok(fclose(fopen(null, "r")));
	send_by_ring(pair.client, "still");
	expect_text(pair.server, "still");
}

/* An unseen close may end the connection by a reset. */
static void expect_no_more_than_a_greeting(int fd)
{
	char byte;
	ssize_t count = recv(fd, &byte, 1, 0);
	assert_true(count <= 0 || (byte == 'g' && recv(fd, &byte, 1, 0) <= 0));
}

static void expect_the_kernels_write(int fd)
{
	const uint64_t bytes = 1;
	long expected = raw_call(SYS_write, fd, (long)&bytes, sizeof bytes);
	int error = errno;
	if (expected < 0)
		assert_fails(write(fd, &bytes, sizeof bytes), error);
	else
		assert_int_equal(write(fd, &bytes, sizeof bytes), expected);
}

/* The peer is stopped, so that it cannot see the close and end the session for us. */
static void reuses_a_number_that_was_closed_unseen(int opener)
{
	assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, carrier));
	struct peer peer = start_warm_peer(NULL, expect_no_more_than_a_greeting);
	int copy;
	while ((copy = assert_ok(dup(carrier[0]))) < peer.fd)
		continue; /* until the socket's two numbers are the next to be given */
	assert_ok(dup2(peer.fd, copy));
	stop_child(peer.pid);
	send_by_ring(peer.fd, "g");
	assert_ok(raw_call(SYS_close, peer.fd));
	assert_ok(raw_call(SYS_close, copy));
	assert_int_equal(assert_ok(open_by(opener)), peer.fd);
	expect_the_kernels_write(peer.fd);
	if (ends[1] >= 0) {
		assert_int_equal(ends[1], copy);
		expect_the_kernels_write(copy);
	}
	continue_child(peer.pid);
	expect_success(peer.pid);
	exit_child(); /* with streams and folders still open */
}

enum { FCLOSE, FREOPEN, CLOSEDIR };

static void expect_last_words(int fd)
{
	expect_text(fd, "last words");
	expect_end(fd);
}

/* dup2 puts the socket under a stream without fdopen, so that it is still on the ring when libc closes it. */
static void a_close_inside_libc_is_seen(int how)
{
	struct peer peer = start_warm_peer(NULL, expect_last_words);
	FILE *stream = fopen(null, "r");
	DIR *folder = opendir("/");
	int fd = assert_ok(how == CLOSEDIR ? of_folder(folder) : of_stream(stream));
	assert_ok(dup2(peer.fd, fd));
	stop_child(peer.pid);
	send_by_ring(peer.fd, "last words");
	if (how == FREOPEN)
		assert_non_null(freopen(null, "r", stream));
	else
		assert_ok(how == FCLOSE ? fclose(stream) : closedir(folder));
	assert_fails(write(fd, "x", 1), EBADF);
	assert_ok(close(peer.fd));
	continue_child(peer.pid);
	expect_success(peer.pid);
	exit_child(); /* with the stream or the folder still open */
}

static void arguments_and_errno_pass_through(void)
{
	struct stat status;
	umask(0);
	assert_ok(close(removed(mkstemp(template_with("")), unlink)));
	assert_ok(fstat(removed(open(name, O_WRONLY | O_CREAT | O_EXCL, 0641), unlink), &status));
	assert_int_equal(status.st_mode & 0777, 0641);
	assert_ok(fstat(removed(openat(AT_FDCWD, name, O_WRONLY | O_CREAT | O_EXCL, 0614), unlink), &status));
	assert_int_equal(status.st_mode & 0777, 0614);
	assert_fails(mkstemp(strcpy(name, "short")), EINVAL);
	FILE *in_memory = fmemopen(name, sizeof name, "r");
	errno = 0;
	assert_ok(fclose(in_memory));
	if (!sanitized()) /* whose own fclose sets it */
		assert_int_equal(errno, 0);
}

static bool opened_before_constructors;

static void open_before_constructors(void)
{
	int fd = open(null, O_RDONLY), by_number = (int)syscall(SYS_openat, AT_FDCWD, null, O_RDONLY);
	opened_before_constructors = close(fd) == 0 && close(by_number) == 0;
}

__attribute__((section(".preinit_array"), used)) static void (*const earliest)(void) = open_before_constructors;

static void files_open_before_any_constructor(void)
{
	assert_true(opened_before_constructors);
}

#define FINDS_ROOM(opener, numbers, call) CASE_WITH(finds_room, opener),
#define REUSES(opener, numbers, call) CASE_WITH(reuses_a_number_that_was_closed_unseen, opener),

int main(int argc, char **argv)
{
	/* clang-format off */
	static const struct test_case cases[] = {
		CASE(freopen_finds_room),
		CASE_WITH(a_batch_of_passed_descriptors_arrives_whole, BY_RECVMSG),
		CASE_WITH(a_batch_of_passed_descriptors_arrives_whole, BY_RECVMMSG),
		CASE_WITH(a_batch_of_passed_descriptors_arrives_whole, BY_NUMBER),
		CASE(receiving_what_cannot_fill_the_table_leaves_the_ring_alone),
		CASE(select_works_under_a_limit_of_zero),
		CASE(the_real_limit_still_gives_emfile),
		CASE(the_last_numbers_are_free_for_unseen_calls),
		CASE_WITH(a_lowered_limit_is_all_the_programs, SETRLIMIT),
		CASE_WITH(a_lowered_limit_is_all_the_programs, PRLIMIT),
		CASE_WITH(a_lowered_limit_is_all_the_programs, PRLIMIT_BY_NUMBER),
		CASE(other_opens_and_limits_leave_the_ring_alone),
		CASE_WITH(a_close_inside_libc_is_seen, FCLOSE),
		CASE_WITH(a_close_inside_libc_is_seen, FREOPEN),
		CASE_WITH(a_close_inside_libc_is_seen, CLOSEDIR),
		CASE(arguments_and_errno_pass_through),
		CASE(files_open_before_any_constructor),
		OPENERS(FINDS_ROOM) OPENERS(REUSES) RECEIVERS(REUSES)
	};
	/* clang-format on */
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
