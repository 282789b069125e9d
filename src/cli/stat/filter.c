#include "cli/stat/filter.h"

#include "cli/quantity.h"

#include <string.h>

bool filter_allows_process(const struct filter *filter, pid_t pid, const char *name)
{
	for (size_t i = 0; i < filter->process_count; i++) {
		const char *word = filter->processes[i];
		uint64_t number;
		/* The kernel keeps only the start of a long name. */
		if (quantity_parse(word, UNIT_NONE, &number) ? number == (uint64_t)pid
		                                             : strncmp(word, name, PROCESS_NAME_MAX - 1) == 0)
			return true;
	}
	return filter->process_count == 0;
}

bool filter_allows_ports(const struct filter *filter, const struct row *row)
{
	for (size_t i = 0; i < filter->port_count; i++)
		if (filter->ports[i] == row->local.port || filter->ports[i] == row->peer.port)
			return true;
	return filter->port_count == 0;
}
