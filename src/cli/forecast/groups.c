/* Sorts a process's TCP connections into groups, and judges each group by the rules that the plain core follows. */
#include "cli/forecast/forecast.h"
#include "cli/stat/causes.h"
#include "core/plain/api.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* One connection, and what the latest census that has it knows of its two ends. */
struct connection {
	const struct sighting *sighting;
	const struct tcp_socket *peer;   /* or its listener, if it has gone; or NULL */
	struct socket_holder own, other; /* a `process` is NULL if it is not known */
};

struct group *group_for(struct forecast *forecast, const struct group *model)
{
	for (size_t i = 0; i < forecast->groups.count; i++) {
		struct group *group = forecast_group(forecast, i);
		if (group->kind == model->kind && group->place == model->place &&
		    strcmp(group->address, model->address) == 0 && strcmp(group->peer_name, model->peer_name) == 0)
			return group;
	}
	return array_append(&forecast->groups, model, sizeof *model) == 0
	               ? forecast_group(forecast, forecast->groups.count - 1)
	               : NULL;
}

void group_add_obstacle(struct group *group, enum fallback_reason why, bool is_peers)
{
	for (size_t i = 0; i < group->obstacle_count; i++)
		if (group->obstacles[i].why == why && group->obstacles[i].is_peers == is_peers)
			return;
	if (group->obstacle_count < OBSTACLES_MAX)
		group->obstacles[group->obstacle_count++] = (struct obstacle_found){ why, is_peers };
}

static struct census_process *find_process(const struct census *census, pid_t pid)
{
	for (size_t i = 0; i < census->processes.count; i++)
		if (census_process_at(census, i)->inspection.pid == pid)
			return census_process_at(census, i);
	return NULL;
}

static const struct row *entry_of(const struct census *census, uint64_t inode)
{
	const struct socket_holder *holder = census_holder(census, inode);
	return holder ? holder->entry : NULL;
}

static struct connection find_ends(pid_t pid, const struct sighting *sighting, const struct census censuses[2])
{
	const struct tcp_socket *socket = &sighting->last;
	const struct census *census = &censuses[sighting->was_at_end || !sighting->was_at_start];
	struct census_process *process = find_process(census, pid);
	struct connection found = { sighting, tcp_sockets_peer_of(&census->tcp, socket),
		                    .own = { socket->inode, process ? process : find_process(censuses, pid),
		                             entry_of(census, socket->inode), sighting->fd } };
	const struct socket_holder *other = found.peer ? census_holder(census, found.peer->inode) : NULL;
	const struct tcp_socket *listener = other ? NULL
	                                          : tcp_sockets_listener(&census->tcp, &socket->peer,
	                                                                 sighting->has_peer_here ? socket->network : 0);
	if (listener) {
		found.peer = listener;
		other = census_holder(census, listener->inode);
	}
	found.other = other ? *other : found.other;
	return found;
}

static struct group model_for(const struct connection *connection, const struct census *census)
{
	const struct tcp_socket *socket = &connection->sighting->last;
	const bool accepts = tcp_sockets_listener(&census->tcp, &socket->local, socket->network);
	const struct census_process *other = connection->other.process;
	struct group model = { .kind = accepts ? GROUP_ACCEPTS : GROUP_CONNECTS,
		               .place = PEER_NOT_FOUND,
		               .knows_rates = true };
	snprintf(model.address, sizeof model.address, "%s",
	         row_address_of(accepts ? &socket->local : &socket->peer).text);
	if (connection->peer)
		model.place = connection->peer->network == socket->network ? PEER_SAME_NETWORK : PEER_OTHER_NETWORK;
	else if (connection->sighting->has_peer_here)
		model.place = PEER_SAME_NETWORK;
	if (other) {
		model.peer_pid = other->inspection.pid;
		memcpy(model.peer_name, other->clean_name, PROCESS_NAME_MAX);
	}
	return model;
}

struct traffic {
	double messages, bytes;
};

static struct traffic traffic_of(const struct tcp_socket *socket, const struct row *entry)
{
	if (entry)
		return (struct traffic){ row_measure(entry, MEASURE_MESSAGES, false),
			                 row_measure(entry, MEASURE_SENT, false) +
			                         row_measure(entry, MEASURE_RECEIVED, false) };
	return (struct traffic){ (double)(socket->sent_segments + socket->received_segments),
		                 (double)(socket->sent + socket->received) };
}

static double calls_in(struct traffic traffic)
{
	return traffic.messages + traffic.bytes / PLAIN_BYTES_A_CALL;
}

static void add_traffic(struct group *group, const struct sighting *sighting, const struct census censuses[2])
{
	const struct row *earlier = entry_of(&censuses[0], sighting->last.inode),
			 *later = sighting->was_at_end ? entry_of(&censuses[1], sighting->last.inode) : NULL;
	const struct traffic whole = traffic_of(&sighting->last, later ? later : earlier);
	const struct traffic before =
		sighting->was_at_start ? traffic_of(&sighting->first, earlier) : (struct traffic){ 0 };
	const struct traffic rate = { whole.messages > before.messages
		                              ? (whole.messages - before.messages) / WATCH_SECONDS
		                              : 0,
		                      whole.bytes > before.bytes ? (whole.bytes - before.bytes) / WATCH_SECONDS : 0 };
	const bool lasts = sighting->was_at_start && sighting->was_at_end;
	const bool is_brief = !lasts && calls_in(whole) < PLAIN_CALLS_TO_MOVE;
	group->seen++;
	group->lasting += lasts;
	group->on_shm += (later && row_is_fast(later)) || (!later && earlier && row_is_fast(earlier));
	group->brief += is_brief;
	group->busy += !is_brief && calls_in(rate) >= 2 * PLAIN_OWN_RATE_TO_STAY;
	group->knows_rates &= sighting->last.knows_bytes || later;
	group->messages_a_second += rate.messages;
	group->bytes_a_second += rate.bytes;
}

static bool find_folder(const struct census_process *process, struct stat *out)
{
	char path[PATH_MAX], *folder = process ? process_variable(process->inspection.pid, "SHUNT_DIR") : NULL;
	if (folder)
		snprintf(path, sizeof path, "/proc/%d/%s/%s", process->inspection.pid, *folder == '/' ? "root" : "cwd",
		         folder);
	const bool is_found = folder && stat(path, out) == 0;
	free(folder);
	return is_found;
}

/* A server that sets its title hides its environment. But if it has a stats slot, it has recorded what it lacks. */
static bool may_share_folder(const struct connection *connection)
{
	struct stat own, other;
	if (connection->own.entry && connection->other.entry)
		return true;
	return find_folder(connection->own.process, &own) && find_folder(connection->other.process, &other) &&
	       own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static void add_obstacles_at(struct group *group, const struct socket_holder *holder, const struct tcp_socket *socket,
                             bool is_peers)
{
	if (!holder->process)
		return;
	const enum fallback_reason of_process = cause_in_process(holder->process);
	const enum fallback_reason why = socket->is_listener ? of_process : cause_at_end(holder, socket);
	if (why == DISABLED_REMOTE && group->place == PEER_OTHER_NETWORK)
		group_add_obstacle(group, OUTSIDE_NO_FOLDER, false);
	else if (why && why != FALLBACK_NO_ANSWER && why != FALLBACK_PEER_LEFT && why != FALLBACK_CLOSING &&
	         why != DISABLED_SHUT_DOWN && why != DISABLED_REMOTE)
		group_add_obstacle(group, why, is_peers);
	if (why == OUTSIDE_NOT_LOADED && !socket->is_listener && holder->fd <= 2)
		group_add_obstacle(group, DISABLED_STDIO, is_peers);
	if (cause_may_be_filter(holder->process))
		group_add_obstacle(group, OUTSIDE_SANDBOX, is_peers);
}

static void add_obstacles(struct group *group, const struct connection *connection)
{
	add_obstacles_at(group, &connection->own, &connection->sighting->last, false);
	if (connection->peer)
		add_obstacles_at(group, &connection->other, connection->peer, true);
	if (group->place == PEER_NOT_FOUND)
		group_add_obstacle(group, OUTSIDE_OTHER_HOST, false);
	else if (group->place == PEER_OTHER_NETWORK && group->seen == 1 && !may_share_folder(connection))
		group_add_obstacle(group, OUTSIDE_NO_FOLDER, false);
}

/* Whether it goes away with a change in how the programs are started. */
static bool is_of_set_up(const struct group *group, enum fallback_reason why)
{
	for (size_t i = 0; i < group->obstacle_count; i++) /* one end has a folder, and waits there in vain */
		if (why == FALLBACK_UNPROVEN && group->obstacles[i].why == OUTSIDE_NO_FOLDER)
			return true;
	return why == OUTSIDE_NOT_LOADED || why == OUTSIDE_NO_FOLDER || why == FALLBACK_SWITCHED_OFF;
}

static void judge(struct group *group, double calls_of_process)
{
	if (group->on_shm) {
		group->outlook = OUTLOOK_MOVES;
		group->obstacle_count = group->on_shm < group->lasting ? group->obstacle_count : 0;
		return;
	}
	if (group->knows_rates ? !group->busy && group->brief : !group->lasting)
		group_add_obstacle(group, FALLBACK_SHORT, false);
	else if (group->knows_rates && (!group->busy || calls_of_process < 2 * PLAIN_PROCESS_RATE_TO_STAY))
		group_add_obstacle(group, FALLBACK_NONE, false);
	group->outlook = group->knows_rates && group->peer_pid ? OUTLOOK_WOULD_MOVE : OUTLOOK_MAY_MOVE;
	for (size_t i = 0; i < group->obstacle_count && group->outlook != OUTLOOK_STAYS; i++)
		if (!is_of_set_up(group, group->obstacles[i].why))
			group->outlook = group->obstacles[i].why == OUTSIDE_SANDBOX ? OUTLOOK_MAY_MOVE : OUTLOOK_STAYS;
}

/* A client that came and went between the censuses has no known process. It is taken to be like the others that the
 * same address has accepted, so that they make one group. */
static void guess_peer(const struct forecast *forecast, struct group *model)
{
	for (size_t i = 0; i < forecast->groups.count; i++) {
		const struct group *group = forecast_group(forecast, i);
		if (group->kind == model->kind && group->peer_pid && group->lasting < group->seen &&
		    strcmp(group->address, model->address) == 0) {
			model->place = group->place;
			memcpy(model->peer_name, group->peer_name, PROCESS_NAME_MAX);
		}
	}
}

static int add_connections(struct forecast *forecast, const struct array *sightings, const struct census censuses[2],
                           bool of_known_peers)
{
	for (size_t i = 0; i < sightings->count; i++) {
		const struct sighting *sighting = (const struct sighting *)sightings->items + i;
		const struct connection connection = find_ends(forecast->pid, sighting, censuses);
		struct group model = model_for(&connection, &censuses[1]);
		if ((model.peer_pid != 0) != of_known_peers)
			continue;
		if (!of_known_peers && !(sighting->was_at_start && sighting->was_at_end))
			guess_peer(forecast, &model);
		struct group *group = group_for(forecast, &model);
		if (!group)
			return FAILED;
		group->may_have_other_peers |=
			model.peer_pid != group->peer_pid || (connection.peer && connection.peer->is_listener);
		add_traffic(group, sighting, censuses);
		add_obstacles(group, &connection);
	}
	return 0;
}

int groups_add_tcp(struct forecast *forecast, const struct array *sightings, const struct census censuses[2])
{
	double calls = 0;
	if (add_connections(forecast, sightings, censuses, true) != 0 ||
	    add_connections(forecast, sightings, censuses, false) != 0)
		return FAILED;
	for (size_t i = 0; i < forecast->groups.count; i++) {
		const struct group *group = forecast_group(forecast, i);
		calls += calls_in((struct traffic){ group->messages_a_second, group->bytes_a_second });
	}
	for (size_t i = 0; i < forecast->groups.count; i++)
		judge(forecast_group(forecast, i), calls);
	return 0;
}
