#include "cli/bench/progress.h"

#include "cli/bench/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static bool on_terminal(void)
{
	const char *type = getenv("TERM");
	return isatty(STDERR_FILENO) && !(type && strcmp(type, "dumb") == 0);
}

static size_t percent_done(const struct report *report)
{
	size_t done = 0, total = 0;
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (report->unavailable[row->transport - transports][0])
			continue;
		done += row->repeats;
		total += plan_repeats(&report->options->params, row);
	}
	return total ? 100 * done / total : 0;
}

void progress_show(const struct report *report, const struct row *row)
{
	if (!on_terminal())
		return;
	char line[128];
	snprintf(line, sizeof line, "%3zu%%  %s %s, %s, %s", percent_done(report), row->kind->variant, row->kind->name,
	         format_bytes(row->size).text, row->transport->name);
	/* A line that wrapped could not be erased. */
	struct winsize window = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, ERASE_LINE "%.*s", window.ws_col ? window.ws_col - 1 : (int)sizeof line, line);
}

void progress_clear(void)
{
	if (on_terminal())
		fputs(ERASE_LINE, stderr);
}
