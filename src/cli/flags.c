#include "cli/flags.h"

#include "base/settings.h"
#include "cli/problem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void name_wrong_flag(const char *word, const struct option *flags)
{
	char names[NAME_LIST_MAX] = "";
	for (const struct option *flag = flags; flag->name; flag++) {
		if (optopt && flag->val == optopt) {
			problem_set("--%s %s", flag->name, flag->has_arg ? "needs a value" : "takes no value");
			return;
		}
		name_list_add(names, "--", flag->name);
	}
	if (optopt)
		problem_set("unknown flag '-%c': choose from %s", optopt, names);
	else
		problem_set("unknown flag '%s': choose from %s", word, names);
}

int flags_next(int argc, char **argv, const char *letters, const struct option *flags)
{
	int flag = getopt_long(argc, argv, letters, flags, NULL);
	if (flag != '?' && flag != ':')
		return flag;
	name_wrong_flag(argv[optind - 1], flags);
	return '?';
}

int flags_set_paths(const char *list)
{
	unsigned paths;
	char names[PATH_LIST_MAX];
	if (!path_list_parse(list, strlen(list), &paths))
		return fail("--path '%s' is not valid: it must be a comma-separated list from shm, rdma, tcp", list);
	path_list_format(paths, names);
	return setenv("SHUNT_PATH", names, 1) == 0 ? 0 : fail("cannot set SHUNT_PATH: %s", strerror(errno));
}

int flags_check_settings(unsigned *paths)
{
	struct settings found;
	settings_read(&found);
	if (paths)
		*paths = found.paths;
	return found.problem[0] ? fail("%s", found.problem) : 0;
}
