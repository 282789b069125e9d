#include "cli/stat/options.h"

#include "cli/flags.h"
#include "cli/problem.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_INTERVAL_MS = 1000 };

const char stat_help[] = "Usage: shunt stat [OPTION...]\n"
			 "Lists the connections of every shunt process that you may look into: the path\n"
			 "that each took, why, and its bytes, messages and sleeps. Root sees all users.\n"
			 "      --pid PID           only this process; repeatable\n"
			 "  -P, --process PID|NAME  only this process, or all of this name; repeatable\n"
			 "  -p, --port PORT         only with this port at either end; repeatable\n"
			 "  -s, --sort COLUMN       pid (the default), process, face, local, peer, path,\n"
			 "                          sent, received, messages, sleeps, way or reason\n"
			 "      --totals            each process's connections and bytes by path, and its\n"
			 "                          fallbacks by reason, with those that have ended\n"
			 "  -w, --watch             a live view with rates, the busiest first. Its keys:\n"
			 "                          < > sort, r reverse, t totals, p processes, q quit\n"
			 "  -i, --interval SECONDS  between the samples of --watch, 0.1 to 3600 (1)\n"
			 "      --json              print JSON instead of the table\n"
			 "      --prometheus        print text for node_exporter's textfile collector\n"
			 "Example:\n"
			 "  shunt stat --port 6379\n"
			 "  shunt stat --watch --process redis-server\n";

enum { FLAG_JSON = 256, FLAG_PROMETHEUS, FLAG_TOTALS, FLAG_PID };

static const struct option flags[] = {
	{ "process", required_argument, NULL, 'P' },
	{ "port", required_argument, NULL, 'p' },
	{ "sort", required_argument, NULL, 's' },
	{ "pid", required_argument, NULL, FLAG_PID },
	{ "totals", no_argument, NULL, FLAG_TOTALS },
	{ "watch", no_argument, NULL, 'w' },
	{ "interval", required_argument, NULL, 'i' },
	{ "json", no_argument, NULL, FLAG_JSON },
	{ "prometheus", no_argument, NULL, FLAG_PROMETHEUS },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static int set_sort(struct stat_options *options, const char *word)
{
	struct nearest nearest = { .word = word, .length = strlen(word) };
	for (options->sort = 0; options->sort < COLUMN_COUNT; options->sort++) {
		if (strcasecmp(word, column_styles[options->sort].name) == 0)
			return 0;
		nearest_offer(&nearest, "", column_styles[options->sort].name);
	}
	flags_suggest("sort", word, &nearest);
	return fail("--sort '%s' is not valid: it must be one of %s", word, nearest.offered);
}

static int set_interval(struct stat_options *options, const char *word)
{
	char *end;
	double seconds = strtod(word, &end);
	if (end[*end == 's'] || !(seconds >= 0.1 && seconds <= 3600))
		return fail("--interval '%s' is not valid: it must be from 0.1 to 3600 seconds", word);
	options->interval_ms = (int)(seconds * 1000);
	return 0;
}

static int set_view(struct stat_options *options, enum stat_view view)
{
	if (options->view != VIEW_TABLE && options->view != view)
		return fail("choose only one of --watch, --json and --prometheus");
	options->view = view;
	return 0;
}

static int apply(struct stat_options *options, int flag)
{
	switch (flag) {
	case 'P':
		return filter_add_process(&options->filter, optarg);
	case 'p':
		return filter_add_port(&options->filter, optarg);
	case 's':
		return set_sort(options, optarg);
	case 'i':
		return set_interval(options, optarg);
	case FLAG_PID:
		return filter_add_pid(&options->filter, optarg);
	case FLAG_TOTALS:
		options->shows_totals = true;
		return 0;
	case 'w':
		return set_view(options, VIEW_WATCH);
	case FLAG_JSON:
		return set_view(options, VIEW_JSON);
	case FLAG_PROMETHEUS:
		return set_view(options, VIEW_PROMETHEUS);
	default:
		return FAILED;
	}
}

int stat_options_parse(int argc, char **argv, struct stat_options *options)
{
	*options = (struct stat_options){ .sort = COLUMN_COUNT };
	for (int flag; (flag = flags_next(argc, argv, ":P:p:s:i:wh", flags)) != -1;) {
		if (flag == 'h') {
			options->view = VIEW_HELP;
			return 0;
		}
		if (apply(options, flag) != 0)
			return FAILED;
	}
	if (optind < argc)
		return fail("unexpected '%s': name a process with --process, or a port with --port", argv[optind]);
	if (options->interval_ms && options->view != VIEW_WATCH)
		return fail("--interval needs --watch");
	if (options->shows_totals && options->filter.port_count)
		return fail("--totals are of whole processes: leave --port out");
	if (!options->interval_ms)
		options->interval_ms = DEFAULT_INTERVAL_MS;
	return 0;
}
