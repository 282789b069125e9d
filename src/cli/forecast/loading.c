/* Finds whether shunt is loaded in a process, and if it is not, where it was lost. */
#include "cli/forecast/forecast.h"
#include "cli/stat/text.h"

#include <stdio.h>

#define SAY(field, ...) snprintf(forecast->field, sizeof forecast->field, __VA_ARGS__)

enum { ANCESTORS_MAX = 64 };

static bool was_given_shunt(pid_t pid)
{
	char *list = process_variable(pid, "LD_PRELOAD");
	const bool has_it = list && strstr(list, "libshunt-preload");
	free(list);
	return has_it;
}

static void find_ancestor_with_shunt(struct forecast *forecast)
{
	char names[2][PROCESS_NAME_MAX];
	pid_t child = forecast->pid, parent = process_parent(child);
	for (int steps = 0; parent > 0 && steps < ANCESTORS_MAX;
	     steps++, child = parent, parent = process_parent(child)) {
		if (!process_has_preload(parent) && !was_given_shunt(parent))
			continue;
		process_read_name(parent, names[0]);
		process_read_name(child, names[1]);
		text_clean(names[0]);
		text_clean(names[1]);
		SAY(loss, "it was lost where process %d (%s), which has it, started process %d (%s) without LD_PRELOAD",
		    parent, names[0], child, names[1]);
		SAY(remedy, "put 'shunt run' after the command that clears the environment");
		return;
	}
	SAY(loss, "it was not started by 'shunt run', or something that has since gone cleared its environment");
	SAY(remedy, "put 'shunt run' directly in front of the program");
}

void forecast_find_loading(struct forecast *forecast)
{
	const enum linkage linkage = process_linkage(forecast->pid);
	forecast->is_loaded = linkage != LINKAGE_GO && process_has_preload(forecast->pid);
	if (forecast->is_loaded)
		return;
	if (linkage != LINKAGE_GLIBC && linkage != LINKAGE_UNKNOWN) {
		const struct reason_words *words = reason_words(linkage == LINKAGE_GO ? OUTSIDE_GO : OUTSIDE_NO_GLIBC);
		SAY(loss, "%s", words->text);
		SAY(remedy, "%s", words->remedy ? words->remedy : "");
	} else if (was_given_shunt(forecast->pid)) {
		SAY(loss, "LD_PRELOAD names it, but the loader passed over it: the program is set-uid or has file "
		          "capabilities, or "
		          "cannot read the library");
		SAY(remedy, "use a copy of the program without privileges, and install shunt where it can read it");
	} else {
		find_ancestor_with_shunt(forecast);
	}
}
