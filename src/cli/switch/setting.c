#include "cli/switch/setting.h"

#include <errno.h>
#include <sys/resource.h>

/* False if there is no room. */
static bool add_port(struct off_switch *state, uint16_t port)
{
	if (switch_names_port(state, port))
		return true;
	if (state->ports[0] && state->ports[1])
		return false;
	state->ports[state->ports[0] != 0] = port;
	return true;
}

static bool is_named(const struct filter *filter, uint16_t port)
{
	return !port || filter_allows_ports(filter, &(struct row){ .local.port = port });
}

/* 0 is for ever. */
static bool is_far_longer(uint32_t seconds, uint32_t others)
{
	enum { TOLERANCE = 60 };
	return others && (!seconds || seconds > others + TOLERANCE);
}

/* A request never undoes or shortens an earlier one, which may be someone else's. */
static const char *combine_off(const struct switch_request *request, const struct off_switch *before,
                               struct off_switch *out)
{
	const struct filter *filter = &request->filter;
	*out = (struct off_switch){ .is_off = true };
	if (filter->port_count && !switch_covers_all(before)) {
		memcpy(out->ports, before->ports, sizeof out->ports);
		for (size_t i = 0; i < filter->port_count; i++)
			if (!add_port(out, filter->ports[i]))
				return "it is off for other ports, and can be for two at most: leave --port out";
	}
	const bool grows = switch_covers_all(out) != switch_covers_all(before) ||
	                   memcmp(out->ports, before->ports, sizeof out->ports) != 0;
	const bool covers_before =
		!filter->port_count || (!switch_covers_all(before) && is_named(filter, before->ports[0]) &&
	                                is_named(filter, before->ports[1]));
	if (before->is_off && ((grows && is_far_longer(before->seconds_left, request->seconds)) ||
	                       (!covers_before && is_far_longer(request->seconds, before->seconds_left))))
		return "it is off already, for other ports and another time, and a process has one time for all: ask "
		       "for the "
		       "same time, or run 'shunt on' first";
	/* One more, since the present second is partly over. */
	if (request->seconds && (!before->is_off || before->seconds_left))
		out->seconds_left =
			request->seconds < before->seconds_left ? before->seconds_left : request->seconds + 1;
	return NULL;
}

static const char *combine_on(const struct filter *filter, const struct off_switch *before, struct off_switch *out)
{
	*out = filter->port_count ? *before : (struct off_switch){ 0 };
	if (switch_covers_all(out))
		return "it is off for every port: leave --port out";
	for (size_t i = 0; i < filter->port_count; i++)
		for (size_t place = 0; place < SWITCH_PORTS_MAX; place++)
			if (out->ports[place] == filter->ports[i])
				out->ports[place] = 0;
	out->is_off = out->ports[0] || out->ports[1];
	return NULL;
}

const char *switch_combine(const struct switch_request *request, const struct off_switch *before,
                           struct off_switch *out)
{
	return request->turns_off ? combine_off(request, before, out) : combine_on(&request->filter, before, out);
}

const char *switch_set(pid_t pid, const struct off_switch *state)
{
	struct rlimit limit;
	if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0) {
		limit.rlim_cur = state->is_off ? switch_encode(state) : limit.rlim_max;
		if (limit.rlim_cur > limit.rlim_max)
			return "the switch needs its hard limit on file locks ('ulimit -Hx') to be unlimited";
		if (prlimit(pid, RLIMIT_LOCKS, &limit, NULL) == 0)
			return NULL;
	}
	return errno == EPERM   ? "it has another user or group: run this as that user, or with CAP_SYS_RESOURCE"
	       : errno == ESRCH ? NULL
	                        : strerror(errno);
}
