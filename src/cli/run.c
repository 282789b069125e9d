/* shunt run: becomes the program, so that its signals and exit status are its own. */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/problem.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define RSOCKET_FACE "libshunt-rsocket.so.0"
#define VERBS_FACE "libshunt-verbs.so.0"
/* The loader splits its lists at these, and has no way to quote them. */
#define PRELOAD_SEPARATORS ": "
#define SEARCH_SEPARATORS ":;"

/* As env(1) has them. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static const char help[] = "Usage: shunt run [--path LIST] [--verbs] [--] PROGRAM [ARGUMENT...]\n\n"
			   "Runs PROGRAM with its rsocket calls served by shunt: over shared memory on one\n"
			   "host, and over RDMA or TCP between hosts.\n\n"
			   "  --path LIST   allow only these paths, from shm,rdma,tcp (sets SHUNT_PATH)\n"
			   "  --verbs       give an RDMA program the software device shunt0, and no other\n"
			   "  -h, --help    show this\n\n"
			   "The exit status is PROGRAM's own, or 127 if it is not found, 126 if it cannot\n"
			   "run, 125 if shunt cannot be loaded, and 2 for a wrong flag or setting.\n\n"
			   "Example:\n"
			   "  shunt run rstream &\n"
			   "  shunt run rstream -s localhost\n";

static int find_library_folder(char folder[PATH_MAX])
{
	char program[PATH_MAX];
	const char *started_as = (const char *)getauxval(AT_EXECFN);
	if (!realpath("/proc/self/exe", program) && !(started_as && realpath(started_as, program)))
		return fail("cannot find where shunt is installed: %s", strerror(errno));
	for (int level = 0; level < 2; level++) {
		char *slash = strrchr(program, '/');
		if (slash)
			*slash = '\0';
	}
	return snprintf(folder, PATH_MAX, "%s/lib", program) < PATH_MAX ? 0
	                                                                : fail("shunt's folder has too long a name");
}

static bool list_holds(const char *list, const char *separators, const char *entry)
{
	while (*list) {
		size_t length = strcspn(list, separators);
		if (length == strlen(entry) && memcmp(list, entry, length) == 0)
			return true;
		list += length + (list[length] != '\0');
	}
	return false;
}

static int append_once(const char *variable, const char *separators, const char *entry)
{
	const char *list = getenv(variable);
	if (!list)
		list = "";
	if (list_holds(list, separators, entry))
		return 0;
	char *longer;
	if (asprintf(&longer, "%s%s%s", list, *list ? ":" : "", entry) < 0)
		return fail("out of memory");
	int status = setenv(variable, longer, 1) == 0 ? 0 : fail("cannot set %s: %s", variable, strerror(errno));
	free(longer);
	return status;
}

static int preload_face(const char *name)
{
	char folder[PATH_MAX], face[PATH_MAX + NAME_MAX];
	if (find_library_folder(folder) < 0)
		return FAILED;
	snprintf(face, sizeof face, "%s/%s", folder, name);
	if (access(face, R_OK) < 0)
		return fail("cannot read %s: %s", face, strerror(errno));
	if (!strpbrk(face, PRELOAD_SEPARATORS))
		return append_once("LD_PRELOAD", PRELOAD_SEPARATORS, face);
	/* The search path may hold a space, and a bare name in LD_PRELOAD is looked up there. */
	if (strpbrk(folder, SEARCH_SEPARATORS))
		return fail("the loader cannot take the folder '%s': install shunt under a name without ':' or ';'",
		            folder);
	if (append_once("LD_LIBRARY_PATH", SEARCH_SEPARATORS, folder) < 0)
		return FAILED;
	return append_once("LD_PRELOAD", PRELOAD_SEPARATORS, name);
}

static int give_up(int exit_status)
{
	problem_print("shunt run");
	return exit_status;
}

static int become(char **program, bool has_verbs)
{
	if (preload_face(RSOCKET_FACE) < 0 || (has_verbs && preload_face(VERBS_FACE) < 0))
		return give_up(EXIT_OWN_FAILURE);
	execvp(program[0], program);
	int error = errno;
	problem_set("cannot run '%s': %s", program[0], strerror(error));
	return give_up(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int run_command(int argc, char **argv)
{
	enum { FLAG_PATH = 256, FLAG_VERBS };
	bool has_verbs = false;
	static const struct option flags[] = {
		{ "path", required_argument, NULL, FLAG_PATH },
		{ "verbs", no_argument, NULL, FLAG_VERBS },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	for (int flag; (flag = flags_next(argc, argv, "+:h", flags)) != -1;) {
		if (flag == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (flag == FLAG_VERBS)
			has_verbs = true;
		else if (flag != FLAG_PATH || flags_set_paths(optarg) < 0)
			return give_up(EXIT_USAGE);
	}
	if (flags_check_settings(NULL) < 0)
		return give_up(EXIT_USAGE);
	if (optind == argc) {
		problem_set("name a program, as in 'shunt run rstream'");
		return give_up(EXIT_USAGE);
	}
	return become(argv + optind, has_verbs);
}
