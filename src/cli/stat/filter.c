#include "cli/stat/filter.h"

#include "cli/quantity.h"

#include <string.h>

int filter_add_process(struct filter *filter, const char *word)
{
	if (!*word)
		return fail("--process '' is not valid: it must be a process's id or name");
	if (filter->process_count == FILTER_MAX)
		return fail("--process may be given at most %d times", FILTER_MAX);
	filter->processes[filter->process_count++] = word;
	return 0;
}

int filter_add_port(struct filter *filter, const char *word)
{
	uint64_t port;
	if (!quantity_parse(word, UNIT_NONE, &port) || port < 1 || port > UINT16_MAX)
		return fail("--port '%s' is not valid: it must be from 1 to %d", word, UINT16_MAX);
	if (filter->port_count == FILTER_MAX)
		return fail("--port may be given at most %d times", FILTER_MAX);
	filter->ports[filter->port_count++] = (uint16_t)port;
	return 0;
}

int filter_add_pid(struct filter *filter, const char *word)
{
	uint64_t pid;
	return quantity_parse(word, UNIT_NONE, &pid) && pid >= 1 && pid <= INT32_MAX
	               ? filter_add_process(filter, word)
	               : fail("--pid '%s' is not valid: it must be a process's id", word);
}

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
