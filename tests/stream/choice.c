/* Which path a connection takes, and the settings that steer it. */
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THE_CLIENT, THE_SERVER };

static int try_allowing(int fd, const char *paths)
{
	return rsetsockopt(fd, SOL_SHUNT, SHUNT_SO_ALLOWED_PATHS, paths, (socklen_t)strlen(paths) + 1);
}

static int socket_allowing(const char *paths)
{
	int fd = new_socket();
	assert_ok(try_allowing(fd, paths));
	return fd;
}

/* One of the two paths that every host has, and not the one under test. */
static const char *other_path(void)
{
	return on_path("tcp") ? "shm" : "tcp";
}

static void expect_explained(struct pair pair)
{
	assert_string_not_equal(shunt_text(pair.client, SHUNT_SO_REASON), "");
	assert_string_not_equal(shunt_text(pair.server, SHUNT_SO_REASON), "");
	expect_working(pair);
}

static void one_host_gets_shm_with_no_setting(void)
{
	skip_unless_on("shm");
	unsetenv("SHUNT_PATH");
	expect_explained(open_pair());
}

static void loopback_never_takes_a_device(void)
{
	skip_unless_on("rdma");
	setenv("SHUNT_PATH", "rdma,tcp", 1);
	int listener = assert_ok(net.socket(AF_INET, SOCK_STREAM, 0));
	int client = assert_ok(net.socket(AF_INET, SOCK_STREAM, 0));
	struct address address = bind_to(listener, "127.0.0.1");
	assert_ok(net.listen(listener, 1));
	assert_ok(try_connect(client, address));
	assert_string_equal(shunt_text(client, SHUNT_SO_PATH), "tcp");
	assert_non_null(strstr(shunt_text(client, SHUNT_SO_REASON), "no route over RDMA"));
}

static void either_end_may_narrow_the_choice(int who)
{
	unsetenv("SHUNT_PATH");
	int narrow = socket_allowing(test_path()), open = new_socket();
	assert_string_equal(shunt_text(narrow, SHUNT_SO_ALLOWED_PATHS), test_path());
	assert_string_equal(shunt_text(open, SHUNT_SO_ALLOWED_PATHS), "shm,rdma,tcp");
	expect_explained(who == THE_CLIENT ? join(narrow, start_listening(open)) : join(open, start_listening(narrow)));
}

static void a_socket_cannot_widen_the_setting(void)
{
	int client = socket_allowing("shm,rdma,tcp");
	assert_string_equal(shunt_text(client, SHUNT_SO_ALLOWED_PATHS), test_path());
	assert_fails(try_allowing(client, "pigeon"), EINVAL);
	expect_working(join(client, new_listener()));
}

static void no_path_in_common_is_refused_with_a_reason(void)
{
	unsetenv("SHUNT_PATH");
	int listener = start_listening(socket_allowing(test_path())), client = socket_allowing(other_path());
	assert_fails(try_connect(client, local_address(listener)), ECONNREFUSED);
	assert_non_null(strstr(shunt_text(client, SHUNT_SO_REASON), other_path()));
	assert_int_equal(events_now(listener, POLLIN), 0);
	expect_working(join(new_socket(), listener));
}

static void there_is_no_path_before_connecting(void)
{
	char text[SHUNT_SO_TEXT_MAX];
	assert_fails(rgetsockopt(new_socket(), SOL_SHUNT, SHUNT_SO_PATH, text, &(socklen_t){ sizeof text }), ENOTCONN);
}

/* What the library writes to standard error while act runs. */
static const char *errors_from(void (*act)(void))
{
	static char text[4 * KIB];
	int original = assert_ok(dup(STDERR_FILENO)), capture = assert_ok(memfd_create("errors", 0));
	assert_ok(dup2(capture, STDERR_FILENO));
	act();
	assert_ok(dup2(original, STDERR_FILENO));
	assert_ok(pread(capture, text, sizeof text - 1, 0));
	return text;
}

enum { WRONG_PATH, WRONG_SPIN, WRONG_LOG, WRONG_DIR };

static const struct {
	const char *name, *value, *allowed;
} wrong_settings[] = {
	[WRONG_PATH] = { "SHUNT_PATH", "shm,pigeon", "shm, rdma, tcp" },
	[WRONG_SPIN] = { "SHUNT_SPIN", "-1", "microseconds" },
	[WRONG_LOG] = { "SHUNT_LOG", "loud", "debug" },
	[WRONG_DIR] = { "SHUNT_DIR", "/dev/null/absent", "folder" },
};

static void fail_to_make_two_sockets(void)
{
	assert_fails(rsocket(AF_INET, SOCK_STREAM, 0), EINVAL);
	assert_fails(rsocket(AF_INET, SOCK_STREAM, 0), EINVAL);
}

static void a_wrong_setting_is_named_once(int which)
{
	setenv(wrong_settings[which].name, wrong_settings[which].value, 1);
	const char *errors = errors_from(fail_to_make_two_sockets);
	assert_non_null(strstr(errors, wrong_settings[which].name));
	assert_non_null(strstr(errors, wrong_settings[which].value));
	assert_non_null(strstr(errors, wrong_settings[which].allowed));
	assert_string_equal(strchr(errors, '\n'), "\n");
}

static void connect_and_reset(void)
{
	struct pair pair = open_pair();
	set_zero_linger(pair.server);
	assert_ok(net.close(pair.server));
	assert_fails(receive_byte(pair.client), ECONNRESET);
}

static void nothing_is_printed_unasked(void)
{
	unsetenv("SHUNT_LOG");
	assert_string_equal(errors_from(connect_and_reset), "");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(one_host_gets_shm_with_no_setting),
		CASE(loopback_never_takes_a_device),
		CASE_WITH(either_end_may_narrow_the_choice, THE_CLIENT),
		CASE_WITH(either_end_may_narrow_the_choice, THE_SERVER),
		CASE(a_socket_cannot_widen_the_setting),
		CASE(no_path_in_common_is_refused_with_a_reason),
		CASE(there_is_no_path_before_connecting),
		CASE_WITH(a_wrong_setting_is_named_once, WRONG_PATH),
		CASE_WITH(a_wrong_setting_is_named_once, WRONG_SPIN),
		CASE_WITH(a_wrong_setting_is_named_once, WRONG_LOG),
		CASE_WITH(a_wrong_setting_is_named_once, WRONG_DIR),
		CASE(nothing_is_printed_unasked),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
