/* Files that the dead have left in SHUNT_DIR go at a later hello, and no others do. */
#include "support/suite.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define YOUNG "shunt-00000000000000000000000000000001"
#define LISTENING "shunt-00000000000000000000000000000002"
#define NO_SOCKET "shunt-00000000000000000000000000000003"
#define OTHER_NAME "other"

static int listen_at(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = assert_ok(socket(AF_UNIX, SOCK_STREAM, 0));
	memcpy(address.sun_path, name, strlen(name));
	assert_ok(bind(fd, (struct sockaddr *)&address, sizeof address));
	assert_ok(listen(fd, 1));
	return fd;
}

static void make_old(const char *name)
{
	assert_ok(utimensat(AT_FDCWD, name, (struct timespec[2]){ 0 }, 0));
}

/* The destination is no rsocket, and so leaves the offer of a ring unread. */
static void die_with_an_offer_open(void)
{
	struct address to = parse_address(test_host(), 0);
	int deaf = assert_ok(socket(to.any.sa_family, SOCK_DGRAM, 0));
	assert_ok(bind(deaf, &to.any, to.length));
	assert_ok(getsockname(deaf, &to.any, &to.length));
	pid_t child = fork_child();
	if (child == 0) {
		int fd = new_datagram_socket(test_host());
		for (size_t number = 0; number < 2; number++)
			send_datagram_to(fd, to, number, 1);
		raise(SIGKILL);
	}
	assert_int_equal(reap_child(child, wait_limit_ms()), SIGKILL);
}

static void a_hello_removes_what_the_dead_have_left(void)
{
	static const char *const others[] = { YOUNG, LISTENING, NO_SOCKET, OTHER_NAME };
	char folder[] = "/tmp/shunt-stranded-XXXXXX";
	glob_t left;
	assert_non_null(mkdtemp(folder));
	assert_ok(chdir(folder));
	setenv("SHUNT_DIR", folder, 1);
	die_with_an_offer_open();
	assert_int_equal(glob("shunt-*", 0, NULL, &left), 0);
	make_old(left.gl_pathv[0]);
	close(listen_at(YOUNG));
	close(listen_at(OTHER_NAME));
	listen_at(LISTENING);
	close(assert_ok(creat(NO_SOCKET, 0600)));
	for (size_t i = 1; i < COUNT_OF(others); i++)
		make_old(others[i]);

	expect_working(open_pair());
	assert_fails(access(left.gl_pathv[0], F_OK), ENOENT);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_ok(unlink(others[i]));
	eventually(rmdir(folder) == 0);
	globfree(&left);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(a_hello_removes_what_the_dead_have_left) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
