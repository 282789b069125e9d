/* shunt run: adds shunt's libraries to LD_PRELOAD and executes the program in this process, so that the program's
 * signals and exit status are its own. */
#include "base/settings.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/kernel_release.h"
#include "cli/problem.h"
#include "cli/run/libraries.h"
#include "cli/run/obstacle.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RSOCKET_FACE "libshunt-rsocket.so.0"
#define PRELOAD_FACE "libshunt-preload.so.0"
#define VERBS_FACE "libshunt-verbs.so.0"

enum { FLAG_PATH = 256, FLAG_EAGER, FLAG_RDMA_PEERS, FLAG_VERBS, FLAG_VERBS_CHECK, FLAG_VERBS_USED, FLAG_REPORT };

static const char help[] = "Usage: shunt run [FLAG...] [--] PROGRAM [ARGUMENT...]\n\n"
			   "Runs PROGRAM with its busy TCP connections on shared memory, where the other end\n"
			   "is on this host and under shunt too. Its rsockets take the fastest path.\n\n"
			   "  --path LIST   allow only these paths, from shm,rdma,tcp (sets SHUNT_PATH)\n"
			   "  --eager       move each connection at the first chance, busy or not\n"
			   "  --rdma-peers SUBNETS\n"
			   "                carry connections with these subnets over RDMA, where it answers\n"
			   "  --verbs       give an RDMA program the software device shunt0, and no other\n"
			   "  --verbs-check[=fail]\n"
			   "                as --verbs, and report what hardware punishes only now and then\n"
			   "  --verbs-used FILE\n"
			   "                as --verbs, and list in FILE each process that uses the device\n"
			   "  --report      at exit, say what took which path, and why\n"
			   "  -h, --help    show this\n\n"
			   "The exit status is PROGRAM's own, or 127 if it is not found, 126 if it cannot\n"
			   "run, 125 if shunt cannot be loaded, and 2 for a wrong flag or setting.\n\n"
			   "Example:\n"
			   "  shunt run redis-server &\n"
			   "  shunt run --report redis-benchmark -t get\n";

static int report_failure(int exit_status)
{
	problem_print("shunt run");
	return exit_status;
}

static int set_variable(const char *name, const char *value)
{
	return setenv(name, value, 1) == 0 ? 0 : fail("cannot set %s: %s", name, strerror(errno));
}

static int set_rdma_peers(const char *list)
{
	struct subnets subnets;
	const char *wrong = subnets_parse(list, &subnets);
	if (wrong)
		return fail("--rdma-peers is not valid at '%.*s': it must be " SUBNETS_ALLOWED,
		            (int)strcspn(wrong, ","), wrong);
	return set_variable("SHUNT_RDMA_PEERS", list);
}

/* Empties the file, so that an earlier run's lines cannot pass for this one's. */
static int set_use_file(const char *name)
{
	char path[PATH_MAX];
	FILE *file = fopen(name, "we");
	if (!file || fclose(file) != 0 || !realpath(name, path))
		return fail("--verbs-used cannot write '%s': %s", name, strerror(errno));
	return set_variable("SHUNT_VERBS_USED", path);
}

/* SHUNT_REPORT_PID names the one process that reports even if it made no connection. The pid survives exec. */
static int ask_for_report(void)
{
	char pid[sizeof "-2147483648"];
	snprintf(pid, sizeof pid, "%d", getpid());
	return set_variable("SHUNT_REPORT", "1") < 0 ? FAILED : set_variable("SHUNT_REPORT_PID", pid);
}

/* Ignores SIGPIPE while printing: the program must run even if nobody reads the warning. */
static void print_warning(void)
{
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	problem_print("shunt run");
	signal(SIGPIPE, before);
	problem_clear();
}

static void warn_of(const struct obstacle *obstacle, const char *name)
{
	if (obstacle->interpreter[0])
		problem_set("'%s' runs without shunt: its interpreter '%s' %s", name, obstacle->interpreter,
		            obstacle->what);
	else
		problem_set("'%s' runs without shunt: it %s", name, obstacle->what);
	print_warning();
}

/* Only the preload is left out on an old kernel. The other faces serve only programs that call them, and probe each
 * kernel feature that they need. */
static int add_preload(void)
{
	struct utsname kernel;
	if (!kernel_is_too_old(&kernel))
		return libraries_add(PRELOAD_FACE);
	problem_set("plain sockets stay on TCP: Linux %s is older than " OLDEST_KERNEL, kernel.release);
	print_warning();
	return 0;
}

static int choose_libraries(const char *name, bool has_verbs)
{
	struct obstacle obstacle;
	if (obstacle_find(name, &obstacle) && !(has_verbs && obstacle.allows_verbs)) {
		warn_of(&obstacle, name);
		if (obstacle.refuses_libraries)
			return libraries_remove_all();
	}
	if (add_preload() < 0 || libraries_add(RSOCKET_FACE) < 0)
		return FAILED;
	if (!has_verbs)
		return 0;
	return libraries_add(VERBS_FACE) < 0 ? FAILED : libraries_add_suppressions();
}

static int exec_program(char **program, bool has_verbs)
{
	if (choose_libraries(program[0], has_verbs) < 0)
		return report_failure(EXIT_OWN_FAILURE);
	execvp(program[0], program);
	int error = errno;
	problem_set("cannot run '%s': %s", program[0], strerror(error));
	return report_failure(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int take_flag(int flag, bool *has_verbs)
{
	switch (flag) {
	case FLAG_PATH:
		return flags_set_paths(optarg);
	case FLAG_EAGER:
		return set_variable("SHUNT_EAGER", "1");
	case FLAG_RDMA_PEERS:
		return set_rdma_peers(optarg);
	case FLAG_VERBS:
		*has_verbs = true;
		return 0;
	case FLAG_VERBS_CHECK:
		*has_verbs = true;
		if (optarg && !*optarg) /* an empty setting would count as off */
			return fail("--verbs-check= needs a value: off, warn or fail");
		return set_variable("SHUNT_VERBS_CHECK", optarg ? optarg : "warn");
	case FLAG_VERBS_USED:
		*has_verbs = true;
		return set_use_file(optarg);
	case FLAG_REPORT:
		return ask_for_report();
	default:
		return FAILED;
	}
}

int run_command(int argc, char **argv)
{
	bool has_verbs = false;
	static const struct option flags[] = {
		{ "path", required_argument, NULL, FLAG_PATH },
		{ "eager", no_argument, NULL, FLAG_EAGER },
		{ "rdma-peers", required_argument, NULL, FLAG_RDMA_PEERS },
		{ "verbs", no_argument, NULL, FLAG_VERBS },
		{ "verbs-check", optional_argument, NULL, FLAG_VERBS_CHECK },
		{ "verbs-used", required_argument, NULL, FLAG_VERBS_USED },
		{ "report", no_argument, NULL, FLAG_REPORT },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	for (int flag; (flag = flags_next(argc, argv, "+:h", flags)) != -1;) {
		if (flag == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (take_flag(flag, &has_verbs) < 0)
			return report_failure(EXIT_USAGE);
	}
	unsigned paths;
	if (flags_check_settings(&paths) < 0)
		return report_failure(EXIT_USAGE);
	if (has_verbs && paths == path_bit(PATH_RDMA)) {
		problem_set("the software device needs the path shm or tcp, and only rdma is allowed");
		return report_failure(EXIT_USAGE);
	}
	if (optind == argc) {
		problem_set("name a program, as in 'shunt run redis-server'");
		return report_failure(EXIT_USAGE);
	}
	return exec_program(argv + optind, has_verbs);
}
