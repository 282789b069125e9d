#include "cli/flags.h"

#include "base/settings.h"
#include "cli/problem.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SETTING_PREFIX "SHUNT_"

/* `typed` is the argument as given: with its dashes, and perhaps with "=VALUE". */
static struct nearest find_nearest_flag(const char *typed, const struct option *flags)
{
	const char *name = typed + strspn(typed, "-");
	struct nearest nearest = { .word = name, .length = strcspn(name, "=") };
	for (const struct option *flag = flags; flag->name; flag++)
		nearest_offer(&nearest, "--", flag->name);
	return nearest;
}

static void name_wrong_word(const char *typed, const struct option *flags)
{
	char meanings[NAME_LIST_MAX] = "";
	int length = (int)strcspn(typed, "=");
	for (const struct option *flag = flags; flag->name; flag++)
		if (length > 2 && strncmp(typed + 2, flag->name, (size_t)length - 2) == 0)
			name_list_add(meanings, "--", flag->name);
	struct nearest nearest = find_nearest_flag(typed, flags);
	if (meanings[0])
		problem_set("ambiguous flag '%.*s': choose from %s", length, typed, meanings);
	else
		problem_set("unknown flag '%.*s': %s", length, typed, nearest_advice(&nearest).text);
}

/* Sets the problem for an unknown short flag. `cluster` is the whole argument if more follows the letter, and otherwise
 * NULL. Such an argument may be a long flag typed with one dash. */
static void name_wrong_letter(char letter, const char *cluster, const char *letters, const struct option *flags)
{
	struct nearest nearest = find_nearest_flag(cluster ? cluster : "", flags);
	int other_case =
		islower((unsigned char)letter) ? toupper((unsigned char)letter) : tolower((unsigned char)letter);
	if (cluster && nearest_is_found(&nearest))
		problem_set("unknown flag '%s': %s", cluster, nearest_advice(&nearest).text);
	else if (isalpha(other_case) && strchr(letters, other_case))
		problem_set("unknown flag '-%c': did you mean '-%c'?", letter, other_case);
	else
		problem_set("unknown flag '-%c': %s", letter, nearest_advice(&nearest).text);
}

static void name_wrong_flag(char **argv, const char *letters, const struct option *flags)
{
	const char *last = argv[optind - 1], *next = argv[optind];
	if (!optopt) {
		name_wrong_word(last, flags);
		return;
	}
	for (const struct option *flag = flags; flag->name; flag++) {
		if (flag->val == optopt) {
			problem_set("--%s %s", flag->name, flag->has_arg ? "needs a value" : "takes no value");
			return;
		}
	}
	/* getopt moves past an argument only after its last letter. */
	const char alone[] = { '-', (char)optopt, '\0' };
	bool begins_next = strcmp(last, alone) != 0 && next && strncmp(next, alone, 2) == 0;
	name_wrong_letter((char)optopt, begins_next ? next : NULL, letters, flags);
}

int flags_next(int argc, char **argv, const char *letters, const struct option *flags)
{
	int flag = getopt_long(argc, argv, letters, flags, NULL);
	if (flag != '?' && flag != ':')
		return flag;
	name_wrong_flag(argv, letters, flags);
	return '?';
}

void flags_suggest(const char *flag, const char *value, const struct nearest *nearest)
{
	if (nearest_is_found(nearest))
		problem_set("--%s '%s' is not valid: did you mean '%.*s%s%s'?", flag, value,
		            (int)(nearest->word - value), value, nearest->name, nearest->word + nearest->length);
}

void flags_suggest_word(const char *flag, const char *value, const char *word)
{
	struct nearest nearest = { .word = value, .length = strlen(value) };
	nearest_offer(&nearest, "", word);
	flags_suggest(flag, value, &nearest);
}

int flags_refuse_paths(const char *list)
{
	unsigned paths;
	const char *word = list;
	size_t length;
	while (word[length = strcspn(word, ",")] && path_list_parse(word, length, &paths))
		word += length + 1;
	struct nearest nearest = { .word = word, .length = length };
	for (enum path path = 0; path < PATH_COUNT; path++)
		nearest_offer(&nearest, "", path_name(path));
	flags_suggest("path", list, &nearest);
	return fail("--path '%s' is not valid: it must be a comma-separated list from %s", list, nearest.offered);
}

int flags_set_paths(const char *list)
{
	unsigned paths;
	char names[PATH_LIST_MAX];
	if (!path_list_parse(list, strlen(list), &paths))
		return flags_refuse_paths(list);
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

static bool is_named(const char *variable, const char *name)
{
	return strncmp(variable, name, strlen(name)) == 0 && variable[strlen(name)] == '=';
}

static bool belongs_to_tests(const char *variable)
{
	return strncmp(variable, "SHUNT_TEST_", strlen("SHUNT_TEST_")) == 0 || is_named(variable, "SHUNT_BUILD");
}

/* `variable` is NAME=VALUE, and starts with the prefix. */
static void hint_at_setting(const char *variable)
{
	const size_t skipped = strlen(SETTING_PREFIX), length = strcspn(variable, "=");
	struct nearest nearest = { .word = variable + skipped, .length = length - skipped };
	for (size_t i = 0; settings_name(i); i++) {
		if (is_named(variable, settings_name(i)))
			return;
		nearest_offer(&nearest, SETTING_PREFIX, settings_name(i) + skipped);
	}
	problem_set("ignoring the unknown setting %.*s: %s", (int)length, variable, nearest_advice(&nearest).text);
	/* Ignore SIGPIPE while printing: the command must run even if nobody reads the hint. */
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	problem_print("shunt");
	signal(SIGPIPE, before);
	problem_clear();
}

void flags_hint_at_settings(void)
{
	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0 && !belongs_to_tests(*variable))
			hint_at_setting(*variable);
}
