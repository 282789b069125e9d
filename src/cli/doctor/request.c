#include "cli/doctor/request.h"

#include "base/settings.h"
#include "cli/flags.h"
#include "cli/problem.h"
#include "cli/quantity.h"

#include <string.h>

/* The default time-out is longer than the library's and shunt bench's, so that the user sees their reasons for a
 * failure. */
enum { DEFAULT_PORT = 7471, DEFAULT_TIMEOUT_S = 18, TIMEOUT_MAX_S = 3600 };
enum { FLAG_PATH = 256, FLAG_TIMEOUT, FLAG_JSON, FLAG_PID };

const char request_help[] = "Usage: shunt doctor [--path LIST] [--json] [HOST [--port PORT]]\n"
			    "       shunt doctor --pid PID [--json]\n\n"
			    "Tries each path for real. For what is unavailable or slow, gives the cause and\n"
			    "the remedy. With HOST, tries the paths to a 'shunt bench --listen' there.\n\n"
			    "      --path LIST        demand these, from shm,rdma,tcp: exit with 0 if they\n"
			    "                         work, whatever else is slow or broken\n"
			    "  -p, --port PORT        the listener's port (7471)\n"
			    "      --timeout SECONDS  give up on each try after this long (18)\n"
			    "      --pid PID          watch that program for 2 s instead, and say which of\n"
			    "                         its connections would move, and what is in the way\n"
			    "      --json             print JSON\n\n"
			    "Exit status: 0 healthy, 1 something failed, 2 a wrong flag, 3 everything works\n"
			    "but something is slow or tight. Having no RDMA device is no fault.\n\n"
			    "Example:\n"
			    "  shunt doctor\n"
			    "  shunt doctor --path rdma node1\n";

static const struct option flags[] = {
	{ "path", required_argument, NULL, FLAG_PATH },
	{ "port", required_argument, NULL, 'p' },
	{ "timeout", required_argument, NULL, FLAG_TIMEOUT },
	{ "pid", required_argument, NULL, FLAG_PID },
	{ "json", no_argument, NULL, FLAG_JSON },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* Returns the number, or FAILED. */
static int read_number(const char *flag, const char *text, int most)
{
	uint64_t number;
	if (!quantity_parse(text, UNIT_NONE, &number) || number < 1 || number > (uint64_t)most)
		return fail("--%s '%s' is not valid: it must be a whole number from 1 to %d", flag, text, most);
	return (int)number;
}

static int apply(struct request *request, int flag, const char *value)
{
	int port;
	switch (flag) {
	case 'h':
		request->help = true;
		return 0;
	case FLAG_JSON:
		request->json = true;
		return 0;
	case 'p':
		port = read_number("port", value, UINT16_MAX);
		request->port = (uint16_t)port;
		return port;
	case FLAG_PID:
		return request->pid = read_number("pid", value, INT32_MAX);
	case FLAG_TIMEOUT:
		return request->timeout_s = read_number("timeout", value, TIMEOUT_MAX_S);
	case FLAG_PATH:
		/* Unlike the other commands, leave SHUNT_PATH unchanged: it may be the fault that the doctor should
		 * find. */
		return path_list_parse(value, strlen(value), &request->demanded) ? 0 : flags_refuse_paths(value);
	default:
		return FAILED;
	}
}

int request_parse(int argc, char **argv, struct request *out)
{
	*out = (struct request){ .timeout_s = DEFAULT_TIMEOUT_S };
	bool wrong = false;
	for (int flag; (flag = flags_next(argc, argv, ":p:h", flags)) != -1;)
		wrong |= apply(out, flag, optarg) < 0;
	if (wrong)
		return FAILED;
	if (argc - optind > 1)
		return fail("give one host, not both '%s' and '%s'", argv[optind], argv[optind + 1]);
	out->host = optind < argc ? argv[optind] : NULL;
	if (out->pid && (out->host || out->port || out->demanded))
		return fail("--pid examines a program, and takes no host, --port or --path");
	if (out->port && !out->host)
		return fail("--port is that of a listener: give its host too");
	if (!out->port)
		out->port = DEFAULT_PORT;
	return 0;
}
