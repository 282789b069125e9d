#include "cli/forecast/forecast.h"

#include "cli/stat/text.h"

#include <errno.h>
#include <locale.h>

static int check_access(pid_t pid)
{
	const int error = process_check_access(pid);
	if (error == EACCES)
		return fail("cannot examine process %d: it is another user's, or has changed its user", pid);
	return error ? fail("there is no process %d", pid) : 0;
}

/* The busiest first. */
static int compare_groups(const void *first, const void *second)
{
	const struct group *a = first, *b = second;
	return a->messages_a_second != b->messages_a_second ? ORDER_OF(b->messages_a_second, a->messages_a_second)
	                                                    : strcmp(a->address, b->address);
}

static int examine(struct forecast *forecast)
{
	struct census censuses[2] = { 0 };
	struct array sightings = { 0 };
	process_read_name(forecast->pid, forecast->name);
	text_clean(forecast->name);
	const bool has_failed = check_access(forecast->pid) || census_take(true, &censuses[0]) ||
	                        sightings_collect(forecast->pid, &sightings) || census_take(true, &censuses[1]) ||
	                        groups_add_tcp(forecast, &sightings, censuses) ||
	                        groups_add_unix(forecast, &censuses[1]);
	forecast_find_loading(forecast);
	array_sort(&forecast->groups, sizeof(struct group), compare_groups);
	array_free(&sightings);
	census_free(&censuses[0]);
	census_free(&censuses[1]);
	if (has_failed)
		return FAILED;
	return process_check_access(forecast->pid) == 0 ? 0
	                                                : fail("process %d ended while it was watched", forecast->pid);
}

int forecast_process(pid_t pid, bool as_json)
{
	struct forecast forecast = { .pid = pid };
	setlocale(LC_CTYPE, as_json ? "C.UTF-8" : "");
	const int result = examine(&forecast);
	if (as_json)
		forecast_print_json(&forecast, result == 0 ? NULL : problem_text());
	else if (result == 0)
		forecast_print_text(&forecast);
	if (result != 0)
		problem_print("shunt doctor");
	array_free(&forecast.groups);
	return result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
