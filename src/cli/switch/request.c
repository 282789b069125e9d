#include "cli/switch/request.h"

#include "cli/flags.h"

#define FILTER_HELP                                                                                                    \
	"      --pid PID           only this process; repeatable\n"                                                    \
	"  -P, --process PID|NAME  only this process, or all of this name; repeatable\n"                               \
	"  -p, --port PORT         only connections with this port; twice at most\n"
#define STATUS_HELP "Exit status: 0 done, 1 nothing matched or a process could not be switched,\n2 a wrong flag"

const char off_help[] = "Usage: shunt off [OPTION...]\n"
			"Returns plain connections to kernel TCP, and keeps new ones there until\n"
			"'shunt on'. With no option, for every process under shunt that you may control.\n" FILTER_HELP
			"      --for DURATION      end by itself after this long, as in 30s, 5m or 2h\n" STATUS_HELP
			", 3 a stopped process has yet to obey.\n"
			"Example:\n"
			"  shunt off --port 6379 --for 30s\n";
const char on_help[] =
	"Usage: shunt on [OPTION...]\n"
	"Undoes 'shunt off', so that busy connections move to shared memory again.\n" FILTER_HELP STATUS_HELP ".\n"
	"Example:\n"
	"  shunt on --process redis-server\n";

enum { FLAG_PID = 256, FLAG_FOR };

/* `shunt on` has all but the first. */
static const struct option flags[] = {
	{ "for", required_argument, NULL, FLAG_FOR }, { "pid", required_argument, NULL, FLAG_PID },
	{ "process", required_argument, NULL, 'P' },  { "port", required_argument, NULL, 'p' },
	{ "help", no_argument, NULL, 'h' },           { 0 },
};

static int set_duration(struct switch_request *request, const char *word)
{
	static const char units[] = "smhd";
	static const unsigned long seconds[] = { 1, 60, 60UL * 60, 24UL * 60 * 60 };
	char *end;
	const unsigned long count = strtoul(word, &end, 10);
	const char *unit = *end ? strchr(units, *end) : units;
	if (*word < '0' || *word > '9' || !unit || (*end && end[1]) || count == 0 ||
	    count > SWITCH_SECONDS_MAX / seconds[unit - units])
		return fail("--for '%s' is not valid: it must be a whole number of s, m, h or d, from 1s to 7d", word);
	request->seconds = (uint32_t)(count * seconds[unit - units]);
	return 0;
}

static int apply(struct switch_request *request, int flag)
{
	switch (flag) {
	case FLAG_PID:
		return filter_add_pid(&request->filter, optarg);
	case 'P':
		return filter_add_process(&request->filter, optarg);
	case 'p':
		return request->filter.port_count == SWITCH_PORTS_MAX ? fail("--port may be given at most twice")
		                                                      : filter_add_port(&request->filter, optarg);
	case FLAG_FOR:
		return set_duration(request, optarg);
	case 'h':
		request->help = true;
		return 0;
	default:
		return FAILED;
	}
}

int switch_request_parse(int argc, char **argv, struct switch_request *out)
{
	for (int flag; (flag = flags_next(argc, argv, ":P:p:h", flags + !out->turns_off)) != -1;)
		if (apply(out, flag) != 0)
			return FAILED;
	return optind < argc ? fail("unexpected '%s': name a process with --pid or --process, or a port with --port",
	                            argv[optind])
	                     : 0;
}
