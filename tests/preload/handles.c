/* libc's functions are the preload's also by a handle or an alias, and the loader otherwise answers as it would. */
#include "preload/harness/suite.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

/* Found by this program's run path, which dlopen uses only if it sees who called it. */
#define PLUGIN "libtest-preload-plugin.so"

extern __typeof__(posix_spawn) pidfd_spawn __attribute__((weak));

enum { BY_DLSYM, BY_DLVSYM, BY_DLVSYM_DEFAULT, BY_PLUGINS_HANDLE, BY_DLSYM_FROM_HANDLE, BY_ALIAS };

static void *load(const char *name, int flags)
{
	void *handle = dlopen(name, RTLD_NOW | flags);
	assert_non_null(handle);
	return handle;
}

static void *look_up(int how, const char *name)
{
	char alias[32];
	snprintf(alias, sizeof alias, "__%s", name);
	void *libc = load(LIBC_SO, 0);
	void *function = how == BY_DLSYM            ? dlsym(libc, name)
	                 : how == BY_DLVSYM         ? dlvsym(libc, name, FIRST_VERSION)
	                 : how == BY_DLVSYM_DEFAULT ? dlvsym(RTLD_DEFAULT, name, FIRST_VERSION)
	                 : how == BY_PLUGINS_HANDLE ? dlsym(load(PLUGIN, 0), name)
	                 : how == BY_ALIAS          ? dlsym(RTLD_DEFAULT, alias)
	                                            : ((__typeof__(dlsym) *)dlsym(libc, "dlsym"))(libc, name);
	assert_non_null(function);
	assert_null(dlerror());
	return function;
}

#define FOUND(how, name) ((__typeof__(name) *)look_up(how, #name))

static void bytes_take_the_ring(int how)
{
	struct pair pair = open_pair();
	char bytes[4] = "";
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	send_text(pair.client, "A");
	assert_int_equal(FOUND(how, write)(pair.client, "B", 1), 1);
	assert_int_equal(FOUND(how, send)(pair.client, "C", 1, 0), 1);
	await_bytes(pair.server, 3);
	assert_int_equal(FOUND(how, poll)(&(struct pollfd){ .fd = pair.server, .events = POLLIN }, 1, 0), 1);
	assert_int_equal(FOUND(how, select)(pair.server + 1, &readable, NULL, NULL, &(struct timeval){ 0 }), 1);
	assert_int_equal(FOUND(how, read)(pair.server, bytes, 3), 3);
	assert_string_equal(bytes, "ABC");
	expect_on_ring(pair.client);
}

static void copies_and_closes_are_seen(int how)
{
	enum { HIGH = 50 };
	struct pair pair = open_pair();
	int copy = assert_ok(FOUND(how, fcntl)(pair.client, F_DUPFD, 0));
	assert_ok(FOUND(how, dup2)(copy, HIGH));
	send_text(copy, "last ");
	send_text(HIGH, "words");
	expect_on_ring(pair.client);
	const int numbers[] = { copy, HIGH, pair.client };
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		assert_ok(FOUND(how, close)(numbers[i]));
		assert_fails(write(numbers[i], "x", 1), EBADF);
	}
	expect_text(pair.server, "last words");
	expect_end(pair.server);
}

static const char *object_of(const void *function)
{
	Dl_info info;
	assert_true(dladdr(function, &info));
	return basename(info.dli_fname);
}

static void only_the_preloads_own_names_are_replaced(void)
{
	static const char *const ours[] = { "socket", "open", "fopen", "vfork", "clone", "prctl", "execl", "syscall" };
	for (size_t i = 0; i < COUNT_OF(ours); i++)
		assert_int_equal(strstr(object_of(look_up(BY_DLSYM, ours[i])), "shunt") != NULL, on_preload());
	assert_string_equal(object_of(look_up(BY_DLSYM, "getppid")), LIBC_SO);
}

static void dlerror_tells_of_the_programs_last_look_up(void)
{
	void *libc = load(LIBC_SO, 0);
	assert_null(dlsym(libc, "no_such_function"));
	assert_ok(close(assert_ok(open("/dev/null", O_RDONLY))));
	assert_non_null(strstr(dlerror(), "no_such_function"));
	assert_null(dlerror());
	assert_null(dlvsym(libc, "write", "NO_SUCH_VERSION"));
	assert_non_null(strstr(dlerror(), "NO_SUCH_VERSION"));
	assert_null(dlsym(libc, "__asan_default_options")); /* which the preload has */
	assert_non_null(dlerror());
	assert_null(dlsym(libc, "no_such_function"));
	errno = EDOM;
	assert_non_null(dlsym(libc, "write"));
	assert_int_equal(errno, EDOM);
	assert_null(dlerror());
}

static void the_search_starts_from_the_caller(void)
{
	void *plugin = load(PLUGIN, RTLD_LOCAL);
	void *(*look_up_there)(void *handle, const char *name) = dlsym(plugin, "plugin_look_up");
	assert_null(dlsym(RTLD_DEFAULT, "plugin_write"));
	assert_ptr_equal(look_up_there(RTLD_DEFAULT, "plugin_write"), dlsym(plugin, "plugin_write"));
	assert_null(look_up_there(RTLD_NEXT, "plugin_write"));
	assert_int_equal(strstr(object_of(dlsym(RTLD_NEXT, "dlvsym")), "shunt") != NULL, on_preload());
}

static void a_probe_finds_pidfd_spawn_only_if_libc_has_it(void)
{
	bool has_it = strverscmp(gnu_get_libc_version(), "2.39") >= 0;
	assert_int_equal(pidfd_spawn != NULL, has_it);
	assert_int_equal(dlsym(load(LIBC_SO, 0), "pidfd_spawn") != NULL, has_it);
	assert_int_equal(dlsym(RTLD_NEXT, "pidfd_spawn") != NULL, has_it);
	assert_int_equal(dlsym(RTLD_DEFAULT, "pidfd_spawnp") != NULL, has_it);
	assert_int_equal(dlerror() == NULL, has_it);
	assert_int_equal(dlvsym(RTLD_DEFAULT, "pidfd_spawn", "GLIBC_2.39") != NULL, has_it);
	assert_int_equal(dlerror() == NULL, has_it);
}

enum { ORDINARY, DEEP_BINDING, OWN_NAMESPACE };

static void a_plugin_writes_between_the_programs_writes(int how)
{
	if (how != ORDINARY && sanitized())
		skip_by_design("the runtime of a sanitizer refuses such a plug-in");
	struct pair pair = open_pair();
	send_by_ring(pair.client, "A");
	void *plugin = how == OWN_NAMESPACE ? dlmopen(LM_ID_NEWLM, PLUGIN, RTLD_NOW)
	                                    : load(PLUGIN, how == DEEP_BINDING ? RTLD_DEEPBIND : 0);
	assert_non_null(plugin);
	__typeof__(write) *write_there = dlsym(plugin, "plugin_write");
	assert_int_equal(write_there(pair.client, "B", 1), 1);
	send_text(pair.client, "C");
	expect_text(pair.server, "ABC");
	if (how == ORDINARY)
		expect_on_ring(pair.client);
	struct pair later = open_cold_pair();
	for (int round = 0; round < 100; round++) {
		expect_working(later);
		assert_int_equal(write_there(later.client, "D", 1), 1);
		expect_text(later.server, "D");
	}
}

/* As PHP loads its extensions. */
static void a_deep_binding_plugin_with_a_full_name_writes_to_the_ring(int binding)
{
	char path[PATH_MAX] = "";
	if (sanitized())
		skip_by_design("the runtime of a sanitizer refuses such a plug-in");
	assert_ok(readlink("/proc/self/exe", path, sizeof path - sizeof PLUGIN));
	memcpy(strrchr(path, '/') + 1, PLUGIN, sizeof PLUGIN);
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	void *plugin = dlopen(path, binding | RTLD_DEEPBIND);
	assert_non_null(plugin);
	assert_null(dlerror());
	expect_text(pair.server, "unread");
	warm_up(pair);
	__typeof__(write) *write_there = dlsym(plugin, "plugin_write");
	void *(*address_there)(void) = dlsym(plugin, "plugin_address_of_send");
	send_text(pair.client, "A");
	assert_int_equal(write_there(pair.client, "B", 1), 1);
	send_by_ring(pair.client, "C");
	expect_text(pair.server, "ABC");
	assert_ptr_equal(address_there(), dlsym(RTLD_DEFAULT, "send"));
}

static void the_log_gives_the_plugin_as_the_reason(void)
{
	char log[1024] = "";
	int ends[2];
	skip_unless_on("preload");
	if (sanitized())
		skip_by_design("the runtime of a sanitizer refuses such a plug-in");
	assert_ok(pipe(ends));
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(dup2(ends[1], STDERR_FILENO));
		assert_ok(setenv("SHUNT_LOG", "info", 1));
		assert_ok(execl("/proc/self/exe", "handles", "--load", NULL));
	}
	assert_ok(close(ends[1]));
	expect_success(child);
	assert_ok(read(ends[0], log, sizeof log - 1));
	assert_non_null(strstr(log, "RTLD_DEEPBIND"));
}

#define CASES_BY_EVERY_LOOK_UP(function)                                                                               \
	CASE_WITH(function, BY_DLSYM), CASE_WITH(function, BY_DLVSYM), CASE_WITH(function, BY_DLVSYM_DEFAULT),         \
		CASE_WITH(function, BY_PLUGINS_HANDLE), CASE_WITH(function, BY_DLSYM_FROM_HANDLE),                     \
		CASE_WITH(function, BY_ALIAS)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_LOOK_UP(bytes_take_the_ring),
		CASES_BY_EVERY_LOOK_UP(copies_and_closes_are_seen),
		CASE(only_the_preloads_own_names_are_replaced),
		CASE(dlerror_tells_of_the_programs_last_look_up),
		CASE(the_search_starts_from_the_caller),
		CASE(a_probe_finds_pidfd_spawn_only_if_libc_has_it),
		CASE_WITH(a_plugin_writes_between_the_programs_writes, ORDINARY),
		CASE_WITH(a_plugin_writes_between_the_programs_writes, DEEP_BINDING),
		CASE_WITH(a_plugin_writes_between_the_programs_writes, OWN_NAMESPACE),
		CASE_WITH(a_deep_binding_plugin_with_a_full_name_writes_to_the_ring, RTLD_LAZY),
		CASE_WITH(a_deep_binding_plugin_with_a_full_name_writes_to_the_ring, RTLD_NOW),
		CASE(the_log_gives_the_plugin_as_the_reason),
	};
	if (argc == 2 && strcmp(argv[1], "--load") == 0)
		return !dlopen(PLUGIN, RTLD_NOW | RTLD_DEEPBIND);
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
