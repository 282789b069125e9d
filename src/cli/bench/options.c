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

const char options_help[] = "Usage: shunt bench [--listen | HOST] [OPTION...]\n"
			    "Measures each path beside kernel TCP and a Unix socket. Alone, starts both ends.\n"
			    "      --listen            serve clients (--data-port PORT fixes the second port)\n"
			    "  -s, --server HOST       measure against a listener; the same as HOST\n"
			    "  -b, --bind ADDRESS      the local address;  -p, --port PORT (7471)\n"
			    "  -S, --size BYTES|all    one size, or all up to 6M (default: 64, 4k, 64k, 1M)\n"
			    "  -C, --count N           run one test, of N messages each way an iteration\n"
			    "  -I, --iterations N      run one test, of N iterations; -C 1 measures latency\n"
			    "  -B, --buffer-size BYTES both socket buffers;  -i, --inline-size BYTES (64)\n"
			    "  -k, --keepalive SECONDS probe when idle;  --tos N  type of service, DSCP x 4\n"
			    "  -T, --mode WORD         a flag below, by its name or first letter; repeatable\n"
			    "      --sockets           kernel sockets only    --verify   check every byte\n"
			    "      --nonblocking       spin (the default)     --blocking sleep in the calls\n"
			    "      --async             poll before each call  --fork     serve from a child\n"
			    "      --resolve           use rdma_getaddrinfo   --json     print JSON\n"
			    "      --test LIST|all     stream, riowrite, message, put, get; latency,\n"
			    "                          bandwidth, integrity; or as in put-malloc-latency\n"
			    "      --path LIST         only these paths, from shm,rdma,tcp\n"
			    "      --repeats N         repeat each test (5, or 1 with -C or -I)\n"
			    "      --cpus A,B|none     pin the client and the server (default: two cores)\n"
			    "      --rate N            round trips a second;  --connections N  up to 256\n"
			    "Example:\n"
			    "  shunt bench --listen           # on node1\n"
			    "  shunt bench node1 --size 4k    # on another host\n";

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
	{ "help", no_argument, NULL, 'h' },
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
	char names[NAME_LIST_MAX] = "";
	for (const struct option *flag = flags; flag->name; flag++) {
		if (flag->val < FLAG_FIRST_MODE)
			continue;
		name_list_add(names, "", flag->name);
		if (!*word || strncasecmp(word, flag->name, strlen(word)) != 0)
			continue;
		/* Of these two, the last one given holds. */
		if (strstr(flag->name, "blocking"))
			params->blocking = params->nonblocking = false;
		params_set_switch(params, flag->name, true);
		return 0;
	}
	return fail("--mode '%s' is not valid: it must be one of %s, or its first letter", word, names);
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
	    !quantity_parse(text + length + 1, UNIT_NONE, &server) || client >= CPU_SETSIZE || server >= CPU_SETSIZE)
		return fail("--cpus '%s' is not valid: it must be 'none' or two CPU numbers below %d, such as 0,1",
		            text, CPU_SETSIZE);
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

static int apply(struct options *options, int flag, const char *value)
{
	switch (flag) {
	case '?':
		return FAILED;
	case 'h':
		options->help = true;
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
	for (int flag; (flag = flags_next(argc, argv, ":s:b:p:S:C:I:B:i:k:T:h", flags)) != -1;) {
		wrong |= apply(out, flag, optarg) < 0;
		port_given |= flag == 'p';
	}
	for (int i = optind; i < argc; i++)
		wrong |= set_host(out, argv[i]) < 0;
	if (wrong || check_combination(out) < 0)
		return FAILED;
	if (!port_given && (out->listen || out->host))
		out->port = DEFAULT_PORT;
	if (!out->params.repeats)
		out->params.repeats = out->params.count || out->params.iterations ? 1 : DEFAULT_REPEATS;
	return flags_check_settings(&out->paths);
}
