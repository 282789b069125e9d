#include "cli/bench/options.h"

#include "cli/bench/kind.h"
#include "cli/bench/placement.h"
#include "cli/flags.h"
#include "cli/problem.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_PORT = 7471, DEFAULT_INLINE_SIZE = 64, DEFAULT_REPEATS = 5 };

static const char common_help[] = "Usage: shunt bench [--listen | HOST] [OPTION...]\n"
				  "       shunt bench --open FILE [OPTION...] | --compare OLD NEW [--json]\n"
				  "Measures each path beside kernel TCP and a Unix socket. Alone, starts both ends.\n"
				  "      --listen            serve clients that name this HOST\n"
				  "  -S, --size BYTES|all    one size, or all up to 6M (default: 64, 4k, 64k, 1M)\n"
				  "      --test LIST|all     stream, riowrite, message, put, get; latency,\n"
				  "                          bandwidth, integrity; or as in put-malloc-latency\n"
				  "      --path LIST         only these paths, from shm,rdma,tcp\n"
				  "      --repeats N         repeat each test (5, or 1 with -C or -I)\n"
				  "      --rate N            N round trips a second, timed from when each was due\n"
				  "      --connections N     use N connections at once, up to 256\n"
				  "      --json              print JSON instead of the table\n"
				  "      --export-json FILE  save the run;  --export-csv FILE  the same as CSV\n"
				  "      --export-svg DIR    draw latency, bandwidth and percentile charts in DIR\n"
				  "      --overwrite         let an export replace a file that exists\n"
				  "      --open FILE         show or export a saved run instead of measuring\n"
				  "      --compare OLD NEW   say which differences of two runs exceed the noise\n"
				  "      --help-all          also list the flags of rstream, addresses and pinning\n";

static const char further_help[] = "More options:\n"
				   "  -s, --server HOST       measure against a listener; the same as HOST\n"
				   "  -b, --bind ADDRESS      the local address\n"
				   "  -p, --port PORT         the control port (7471)\n"
				   "      --data-port PORT    the listener's port for test connections (any)\n"
				   "  -C, --count N           run one test, of N messages each way an iteration\n"
				   "  -I, --iterations N      run one test, of N iterations; -C 1 measures latency\n"
				   "  -B, --buffer-size BYTES both socket buffers\n"
				   "  -i, --inline-size BYTES RDMA_INLINE on latency connections (64)\n"
				   "  -k, --keepalive SECONDS probe when idle\n"
				   "      --tos N             type of service, DSCP x 4\n"
				   "      --cpus A,B|none     pin the client and the server (default: two cores)\n"
				   "  -T, --mode WORD         a flag below, by its name or first letter; repeatable\n"
				   "      --sockets           kernel sockets only    --verify   check every byte\n"
				   "      --nonblocking       spin (the default)     --blocking sleep in the calls\n"
				   "      --async             poll before each call  --fork     serve from a child\n"
				   "      --resolve           use rdma_getaddrinfo\n";

static const char examples[] = "Example:\n"
			       "  shunt bench --listen                        # on node1\n"
			       "  shunt bench node1 --export-json new.json    # on another host\n"
			       "  shunt bench --compare old.json new.json\n";

void options_print_help(const struct options *options)
{
	printf("%s%s%s", common_help, options->help_all ? further_help : "", examples);
}

enum {
	FLAG_LISTEN = 256,
	FLAG_DATA_PORT,
	FLAG_TEST,
	FLAG_PATH,
	FLAG_REPEATS,
	FLAG_CPUS,
	FLAG_JSON,
	FLAG_TOS,
	FLAG_RATE,
	FLAG_CONNECTIONS,
	FLAG_EXPORT_JSON,
	FLAG_EXPORT_CSV,
	FLAG_EXPORT_SVG,
	FLAG_OVERWRITE,
	FLAG_OPEN,
	FLAG_COMPARE,
	FLAG_HELP_ALL,
	FLAG_FIRST_MODE, /* from here on, the words of -T */
};

static const struct option flags[] = {
	{ "listen", no_argument, NULL, FLAG_LISTEN },
	{ "server", required_argument, NULL, 's' },
	{ "bind", required_argument, NULL, 'b' },
	{ "port", required_argument, NULL, 'p' },
	{ "data-port", required_argument, NULL, FLAG_DATA_PORT },
	{ "size", required_argument, NULL, 'S' },
	{ "count", required_argument, NULL, 'C' },
	{ "iterations", required_argument, NULL, 'I' },
	{ "buffer-size", required_argument, NULL, 'B' },
	{ "inline-size", required_argument, NULL, 'i' },
	{ "keepalive", required_argument, NULL, 'k' },
	{ "tos", required_argument, NULL, FLAG_TOS },
	{ "rate", required_argument, NULL, FLAG_RATE },
	{ "connections", required_argument, NULL, FLAG_CONNECTIONS },
	{ "mode", required_argument, NULL, 'T' },
	{ "sockets", no_argument, NULL, FLAG_FIRST_MODE },
	{ "async", no_argument, NULL, FLAG_FIRST_MODE + 1 },
	{ "blocking", no_argument, NULL, FLAG_FIRST_MODE + 2 },
	{ "nonblocking", no_argument, NULL, FLAG_FIRST_MODE + 3 },
	{ "fork", no_argument, NULL, FLAG_FIRST_MODE + 4 },
	{ "resolve", no_argument, NULL, FLAG_FIRST_MODE + 5 },
	{ "verify", no_argument, NULL, FLAG_FIRST_MODE + 6 },
	{ "test", required_argument, NULL, FLAG_TEST },
	{ "path", required_argument, NULL, FLAG_PATH },
	{ "repeats", required_argument, NULL, FLAG_REPEATS },
	{ "cpus", required_argument, NULL, FLAG_CPUS },
	{ "json", no_argument, NULL, FLAG_JSON },
	{ "export-json", required_argument, NULL, FLAG_EXPORT_JSON },
	{ "export-csv", required_argument, NULL, FLAG_EXPORT_CSV },
	{ "export-svg", required_argument, NULL, FLAG_EXPORT_SVG },
	{ "overwrite", no_argument, NULL, FLAG_OVERWRITE },
	{ "open", required_argument, NULL, FLAG_OPEN },
	{ "compare", no_argument, NULL, FLAG_COMPARE },
	{ "help", no_argument, NULL, 'h' },
	{ "help-all", no_argument, NULL, FLAG_HELP_ALL },
	{ 0 },
};

static const char *long_name(int value)
{
	const struct option *flag = flags;
	while (flag[1].name && flag->val != value)
		flag++;
	return flag->name;
}

static int set_mode(struct params *params, const char *word)
{
	struct nearest nearest = { .word = word, .length = strlen(word) };
	for (const struct option *flag = flags; flag->name; flag++) {
		if (flag->val < FLAG_FIRST_MODE)
			continue;
		nearest_offer(&nearest, "", flag->name);
		if (!*word || strncasecmp(word, flag->name, strlen(word)) != 0)
			continue;
		/* Of --blocking and --nonblocking, the one given last wins. */
		if (strstr(flag->name, "blocking"))
			params->blocking = params->nonblocking = false;
		params_set_switch(params, flag->name, true);
		return 0;
	}
	flags_suggest("mode", word, &nearest);
	return fail("--mode '%s' is not valid: it must be one of %s, or its first letter", word, nearest.offered);
}

static int set_size(struct params *params, const char *text)
{
	params->size = NO_SIZE;
	params_set_switch(params, "size all", strcasecmp(text, "all") == 0);
	return params->all_sizes ? 0 : params_set_number(params, "size", text);
}

static int set_port(uint16_t *port, int flag, const char *text)
{
	uint64_t number;
	if (!quantity_parse(text, UNIT_NONE, &number) || number > UINT16_MAX)
		return fail("--%s '%s' is not valid: it must be a number from 0 to 65535", long_name(flag), text);
	*port = (uint16_t)number;
	return 0;
}

static int set_cpus(int cpus[2], const char *text)
{
	if (strcasecmp(text, "none") == 0) {
		cpus[0] = cpus[1] = CPU_UNPINNED;
		return 0;
	}
	char first[QUANTITY_MAX];
	size_t length = strcspn(text, ",");
	snprintf(first, sizeof first, "%.*s", (int)length, text);
	uint64_t client, server;
	if (!text[length] || length >= sizeof first || !quantity_parse(first, UNIT_NONE, &client) ||
	    !quantity_parse(text + length + 1, UNIT_NONE, &server) || client >= CPU_SETSIZE || server >= CPU_SETSIZE) {
		flags_suggest_word("cpus", text, "none");
		return fail("--cpus '%s' is not valid: it must be 'none' or two CPU numbers below %d, such as 0,1",
		            text, CPU_SETSIZE);
	}
	cpus[0] = (int)client;
	cpus[1] = (int)server;
	return 0;
}

static int set_host(struct options *options, const char *host)
{
	if (options->host)
		return fail("name one host, not both '%s' and '%s'", options->host, host);
	options->host = host;
	return 0;
}

static int set_file(const char **file, int flag, const char *name)
{
	if (*file)
		return fail("give --%s once, not for both '%s' and '%s'", long_name(flag), *file, name);
	if (*name == '-')
		return fail("--%s needs the name of a file, not '%s'; if that is one, put ./ before it",
		            long_name(flag), name);
	*file = name;
	return *name ? 0 : fail("--%s needs a name, and was given an empty one", long_name(flag));
}

static int set_operands(struct options *options, int count, char **words)
{
	if (options->compare) {
		if (count != 2)
			return fail("--compare takes two saved runs, as in --compare old.json new.json");
		options->old_file = words[0];
		options->new_file = words[1];
		return 0;
	}
	if (options->open && count)
		return fail("--open takes one file and no host, so '%s' is one word too many", words[0]);
	for (int i = 0; i < count; i++)
		if (set_host(options, words[i]) < 0)
			return FAILED;
	return 0;
}

static int apply(struct options *options, int flag, const char *value)
{
	switch (flag) {
	case '?':
		return FAILED;
	case 'h':
		options->help = true;
		return 0;
	case FLAG_HELP_ALL:
		options->help = options->help_all = true;
		return 0;
	case FLAG_EXPORT_JSON:
		return set_file(&options->exports.json, flag, value);
	case FLAG_EXPORT_CSV:
		return set_file(&options->exports.csv, flag, value);
	case FLAG_EXPORT_SVG:
		return set_file(&options->exports.svg_folder, flag, value);
	case FLAG_OVERWRITE:
		options->exports.overwrite = true;
		return 0;
	case FLAG_OPEN:
		return set_file(&options->open, flag, value);
	case FLAG_COMPARE:
		options->compare = true;
		return 0;
	case FLAG_LISTEN:
		options->listen = true;
		return 0;
	case FLAG_JSON:
		options->json = true;
		return 0;
	case 'b':
		options->bind = value;
		return 0;
	case 's':
		return set_host(options, value);
	case 'p':
		return set_port(&options->port, flag, value);
	case FLAG_DATA_PORT:
		return set_port(&options->data_port, flag, value);
	case 'S':
		return set_size(&options->params, value);
	case 'T':
		return set_mode(&options->params, value);
	case FLAG_CPUS:
		return set_cpus(options->cpus, value);
	case FLAG_TEST:
		options->tests = value;
		return kind_list_check(value);
	case FLAG_PATH:
		options->paths_demanded = true;
		return flags_set_paths(value);
	default:
		if (flag >= FLAG_FIRST_MODE)
			return set_mode(&options->params, long_name(flag));
		return params_set_number(&options->params, long_name(flag), value);
	}
}

static bool is_for_output(int flag)
{
	return flag == FLAG_JSON || (flag >= FLAG_EXPORT_JSON && flag <= FLAG_HELP_ALL) || flag == 'h';
}

/* `measuring_flag` is a flag that was given and that applies only to measuring, or 0 if there was none. */
static int check_saved_run_flags(const struct options *options, int measuring_flag)
{
	const struct exports *exports = &options->exports;
	bool exporting = exports->json || exports->csv || exports->svg_folder;
	if (options->compare && (options->open || exporting))
		return fail("--compare goes with --json alone, not with --open or an export");
	if (options->listen && exporting)
		return fail("exports are for the client, not for --listen");
	if (!options->open && !options->compare)
		return 0;
	if (measuring_flag)
		return fail("--%s is for measuring, not for a saved run", long_name(measuring_flag));
	if (options->params.all_sizes || (options->params.size != NO_SIZE && !exports->svg_folder))
		return fail("for a saved run, --size only picks the one size of --export-svg's percentile curves");
	return 0;
}

static int check_combination(const struct options *options)
{
	if (options->listen && options->host)
		return fail("--listen takes no host: give its own address with --bind");
	if (options->listen && (options->json || options->tests || options->cpus[0] != CPU_ANY))
		return fail("--json, --test and --cpus are for the client, not for --listen");
	if (options->host && options->data_port)
		return fail("--data-port is for --listen, which tells its clients");
	if (options->params.sockets && options->paths_demanded)
		return fail("--sockets measures no path of shunt's: leave out either it or --path");
	return 0;
}

int options_parse(int argc, char **argv, struct options *out)
{
	*out = (struct options){ .params = { .size = NO_SIZE, .inline_size = DEFAULT_INLINE_SIZE, .connections = 1 },
		                 .cpus = { CPU_ANY, CPU_ANY } };
	bool wrong = false, port_given = false;
	int measuring_flag = 0;
	for (int flag; (flag = flags_next(argc, argv, ":s:b:p:S:C:I:B:i:k:T:h", flags)) != -1;) {
		wrong |= apply(out, flag, optarg) < 0;
		port_given |= flag == 'p';
		if (!is_for_output(flag) && flag != 'S')
			measuring_flag = flag;
	}
	if (wrong || set_operands(out, argc - optind, argv + optind) < 0 ||
	    check_saved_run_flags(out, measuring_flag) < 0 || check_combination(out) < 0)
		return FAILED;
	if (out->open || out->compare)
		return 0;
	if (!port_given && (out->listen || out->host))
		out->port = DEFAULT_PORT;
	if (!out->params.repeats)
		out->params.repeats = out->params.count || out->params.iterations ? 1 : DEFAULT_REPEATS;
	return flags_check_settings(&out->paths);
}
