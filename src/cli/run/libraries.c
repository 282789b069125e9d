#include "cli/run/libraries.h"

#include "cli/prefix.h"
#include "cli/problem.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The loader splits LD_PRELOAD and LD_LIBRARY_PATH at these characters, which cannot be quoted. */
#define PRELOAD_SEPARATORS ": "
#define SEARCH_SEPARATORS ":;"
#define OPTION_SEPARATORS " \t\n"
#define FACE_PREFIX "libshunt-"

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

/* Joins with the first of the separators. */
static int append_once(const char *variable, const char *separators, const char *entry)
{
	const char *list = getenv(variable);
	if (!list)
		list = "";
	if (list_holds(list, separators, entry))
		return 0;
	char *longer;
	if (asprintf(&longer, "%s%.*s%s", list, *list != '\0', separators, entry) < 0)
		return fail("out of memory");
	int status = setenv(variable, longer, 1) == 0 ? 0 : fail("cannot set %s: %s", variable, strerror(errno));
	free(longer);
	return status;
}

int libraries_add(const char *name)
{
	char folder[PATH_MAX], face[PATH_MAX + NAME_MAX];
	if (prefix_path("lib", folder) < 0)
		return FAILED;
	snprintf(face, sizeof face, "%s/%s", folder, name);
	if (access(face, R_OK) < 0)
		return fail("cannot read %s: %s", face, strerror(errno));
	if (!strpbrk(face, PRELOAD_SEPARATORS))
		return append_once("LD_PRELOAD", PRELOAD_SEPARATORS, face);
	/* The full name has a separator of LD_PRELOAD. But LD_LIBRARY_PATH may hold a space, and the loader looks there
	 * for a bare name in LD_PRELOAD. */
	if (strpbrk(folder, SEARCH_SEPARATORS))
		return fail("the loader cannot take the folder '%s': install shunt under a name without ':' or ';'",
		            folder);
	if (append_once("LD_LIBRARY_PATH", SEARCH_SEPARATORS, folder) < 0)
		return FAILED;
	return append_once("LD_PRELOAD", PRELOAD_SEPARATORS, name);
}

int libraries_add_suppressions(void)
{
	char file[PATH_MAX], option[sizeof "--suppressions=" + PATH_MAX];
	if (prefix_path("lib/shunt0/valgrind.supp", file) < 0)
		return FAILED;
	snprintf(option, sizeof option, "--suppressions=%s", file);
	/* Valgrind splits the variable at white space, which cannot be quoted. */
	return strpbrk(file, OPTION_SEPARATORS) ? 0 : append_once("VALGRIND_OPTS", OPTION_SEPARATORS, option);
}

int libraries_remove_all(void)
{
	const char *list = getenv("LD_PRELOAD");
	if (!list || !strstr(list, FACE_PREFIX))
		return 0;
	char *entries = strdup(list);
	if (!entries)
		return fail("out of memory");
	unsetenv("LD_PRELOAD");
	int status = 0;
	for (char *rest = entries, *entry; status == 0 && (entry = strsep(&rest, PRELOAD_SEPARATORS));)
		if (*entry && strncmp(basename(entry), FACE_PREFIX, strlen(FACE_PREFIX)) != 0)
			status = append_once("LD_PRELOAD", PRELOAD_SEPARATORS, entry);
	free(entries);
	return status;
}
