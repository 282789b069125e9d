/* shunt stat: lists the connections of every shunt process that the caller may look into. */
#include "cli/commands.h"
#include "cli/stat/scan.h"
#include "cli/stat/views.h"

#include <locale.h>
#include <stdio.h>
#include <unistd.h>

static void explain_empty_table(const struct filter *filter)
{
	fprintf(stderr, "shunt stat: %s%s\n",
	        filter->process_count || filter->port_count ? "no connection matches"
	                                                    : "no process has a connection through shunt",
	        geteuid() == 0 ? "" : "; only root sees those of other users");
}

static int print_once(const struct stat_options *options)
{
	struct snapshot snapshot;
	int result = 0;
	if (scan_processes(&options->filter, &snapshot) != 0)
		return FAILED;
	columns_sort(&snapshot, (struct order){ .column = options->sort == COLUMN_COUNT ? COLUMN_PID : options->sort });
	if (options->view == VIEW_JSON)
		result = stat_print_json(&snapshot);
	else if (options->view == VIEW_PROMETHEUS)
		stat_print_prometheus(&snapshot);
	else if (options->shows_totals && snapshot.totals.count)
		stat_print_totals(&snapshot);
	else if (options->shows_totals)
		fputs("shunt stat: no process shows totals yet: that takes a busy connection, or 64 that have ended\n",
		      stderr);
	else if (snapshot.rows.count)
		stat_print_table(&snapshot);
	else if (!snapshot.warnings.count)
		explain_empty_table(&options->filter);
	fflush(stdout);
	for (size_t i = 0; i < snapshot.warnings.count; i++) {
		const struct warning *warning = snapshot_warning(&snapshot, i);
		fprintf(stderr, "shunt stat: process %d (%s): %s\n", warning->pid, warning->process, warning->text);
	}
	snapshot_free(&snapshot);
	return result;
}

int stat_command(int argc, char **argv)
{
	struct stat_options options;
	if (stat_options_parse(argc, argv, &options) != 0) {
		problem_print("shunt stat");
		return EXIT_USAGE;
	}
	if (options.view == VIEW_HELP) {
		fputs(stat_help, stdout);
		return EXIT_SUCCESS;
	}
	/* Formats for programs are UTF-8 whatever the user's locale. Where that locale is missing, names become ASCII.
	 */
	setlocale(LC_CTYPE, options.view == VIEW_JSON || options.view == VIEW_PROMETHEUS ? "C.UTF-8" : "");
	if ((options.view == VIEW_WATCH ? stat_watch(&options) : print_once(&options)) == 0)
		return EXIT_SUCCESS;
	problem_print("shunt stat");
	return EXIT_FAILURE;
}
