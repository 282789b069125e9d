/* Prints a forecast, as text or as JSON. docs/reference/doctor.md describes both. */
#include "cli/colour.h"
#include "cli/forecast/forecast.h"
#include "cli/stat/columns.h"

#include <jansson.h>

enum { FORMAT_VERSION = 1 };

static const char *const kinds[GROUP_KINDS][2] = {
	[GROUP_ACCEPTS] = { "accepts", "accepts on" },
	[GROUP_CONNECTS] = { "connects", "connects to" },
	[GROUP_UNIX] = { "unix", "uses the Unix socket" },
};
static const char *const places[PEER_PLACES][2] = {
	[PEER_SAME_NETWORK] = { "same-network", "on this host" },
	[PEER_OTHER_NETWORK] = { "other-network", "on this host, in another network namespace" },
	[PEER_NOT_FOUND] = { "not-found", "not found on this host" },
};
static const char *const outlooks[OUTLOOKS][2] = {
	[OUTLOOK_MOVES] = { "moves", "on shared memory now" },
	[OUTLOOK_WOULD_MOVE] = { "would-move", "would move" },
	[OUTLOOK_MAY_MOVE] = { "may-move", "may move" },
	[OUTLOOK_STAYS] = { "stays", "would not move" },
};

static void print_traffic(const struct group *group)
{
	printf("  %zu connection%s", group->seen, group->seen == 1 ? "" : "s");
	if (group->kind != GROUP_UNIX)
		printf(" seen, of which %zu lasted the whole %d s", group->lasting, WATCH_SECONDS);
	if (group->on_shm)
		printf(" and %s%zu had moved", group->lasting < group->seen ? "at least " : "", group->on_shm);
	if (group->knows_rates)
		printf("; %s%s messages and %s a second", group->lasting < group->seen ? "at least " : "",
		       format_count(group->messages_a_second).text, format_rough_bytes(group->bytes_a_second).text);
	else if (group->kind != GROUP_UNIX)
		fputs("; to learn how busy, run this in its network namespace, or as root", stdout);
	putchar('\n');
}

static void print_group(const struct group *group)
{
	char text[FALLBACK_TEXT_MAX];
	colour_print(stdout, COLOUR_BOLD, "\n%s %s\n", kinds[group->kind][1], group->address);
	if (group->peer_pid)
		printf("  the peer is process %d (%s)%s, %s\n", group->peer_pid, group->peer_name,
		       group->may_have_other_peers ? " or another of that name" : "", places[group->place][1]);
	else
		printf("  the peer is %s%s\n", places[group->place][1],
		       group->place == PEER_NOT_FOUND ? "" : ", in a process that has gone or is another user's");
	print_traffic(group);
	colour_print(stdout, group->outlook <= OUTLOOK_WOULD_MOVE ? COLOUR_GREEN : COLOUR_YELLOW, "  %s",
	             outlooks[group->outlook][1]);
	puts(!group->obstacle_count            ? ""
	     : group->outlook == OUTLOOK_STAYS ? ":"
	     : group->outlook == OUTLOOK_MOVES ? ", but for some:"
	                                       : ", but for this:");
	for (size_t i = 0; i < group->obstacle_count; i++) {
		const struct obstacle_found *obstacle = &group->obstacles[i];
		const struct reason_words *words = reason_words(obstacle->why);
		printf("    %s: %s\n", words->code, reason_text(obstacle->why, obstacle->is_peers, text));
		if (words->remedy)
			colour_print(stdout, COLOUR_CYAN, "      remedy: %s\n", words->remedy);
	}
}

void forecast_print_text(const struct forecast *forecast)
{
	printf("process %d (%s): shunt is %s%s\n", forecast->pid, forecast->name,
	       forecast->is_loaded ? "loaded" : "not loaded: ", forecast->loss);
	if (forecast->remedy[0])
		colour_print(stdout, COLOUR_CYAN, "  remedy: %s\n", forecast->remedy);
	for (size_t i = 0; i < forecast->groups.count; i++)
		print_group(forecast_group(forecast, i));
	if (forecast->groups.count == 0)
		printf("\nNo connection was seen in %d s. Try again under load; if it has workers, name one of "
		       "those.\n",
		       WATCH_SECONDS);
}

static json_t *describe_obstacles(const struct group *group)
{
	json_t *list = json_array();
	for (size_t i = 0; i < group->obstacle_count; i++) {
		const struct reason_words *words = reason_words(group->obstacles[i].why);
		json_array_append_new(list, json_pack("{ss sb ss ss?}", "code", words->code, "at_peer",
		                                      group->obstacles[i].is_peers, "reason", words->text, "remedy",
		                                      words->remedy));
	}
	return list;
}

static json_t *rate_or_null(const struct group *group, double rate)
{
	return group->knows_rates ? json_real(rate) : json_null();
}

static json_t *describe_group(const struct group *group)
{
	json_t *peer = group->peer_pid ? json_pack("{si ss}", "pid", group->peer_pid, "process", group->peer_name)
	                               : json_null();
	return json_pack("{ss ss ss so sI so sI so so ss so}", "kind", kinds[group->kind][0], "address", group->address,
	                 "place", places[group->place][0], "peer", peer, "seen", (json_int_t)group->seen, "lasting",
	                 group->kind == GROUP_UNIX ? json_null() : json_integer((json_int_t)group->lasting), "moved",
	                 (json_int_t)group->on_shm, "messages_per_second",
	                 rate_or_null(group, group->messages_a_second), "bytes_per_second",
	                 rate_or_null(group, group->bytes_a_second), "outlook", outlooks[group->outlook][0],
	                 "obstacles", describe_obstacles(group));
}

void forecast_print_json(const struct forecast *forecast, const char *error)
{
	json_t *document = json_pack("{ss si si ss?}", "format", "shunt-forecast", "version", FORMAT_VERSION, "pid",
	                             forecast->pid, "error", error);
	json_t *groups = json_array();
	for (size_t i = 0; i < forecast->groups.count; i++)
		json_array_append_new(groups, describe_group(forecast_group(forecast, i)));
	json_t *rest = json_pack("{ss sb ss? ss? si so}", "process", forecast->name, "loaded", forecast->is_loaded,
	                         "loss", forecast->loss[0] ? forecast->loss : NULL, "remedy",
	                         forecast->remedy[0] ? forecast->remedy : NULL, "watched_seconds", WATCH_SECONDS,
	                         "groups", groups);
	if (!error)
		json_object_update(document, rest);
	json_dumpf(document, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(rest);
	json_decref(document);
}
