/* shunt doctor --pid: watches a running program for a moment, and says which of its connections would move. */
#pragma once

#include "cli/stat/census.h"

enum { WATCH_SECONDS = 2, OBSTACLES_MAX = 8, GROUP_ADDRESS_MAX = 128 };

enum group_kind { GROUP_ACCEPTS, GROUP_CONNECTS, GROUP_UNIX, GROUP_KINDS };
enum peer_place { PEER_SAME_NETWORK, PEER_OTHER_NETWORK, PEER_NOT_FOUND, PEER_PLACES };
enum outlook { OUTLOOK_MOVES, OUTLOOK_WOULD_MOVE, OUTLOOK_MAY_MOVE, OUTLOOK_STAYS, OUTLOOKS };

struct obstacle_found {
	enum fallback_reason why;
	bool is_peers;
};

/* The connections that have one server and one kind of peer. Its texts have been through text_clean. */
struct group {
	enum group_kind kind;
	char address[GROUP_ADDRESS_MAX]; /* the server's */
	enum peer_place place;
	pid_t peer_pid; /* of the first connection; 0 if not known */
	char peer_name[PROCESS_NAME_MAX];
	bool may_have_other_peers;    /* of that name, such as a server's workers */
	size_t seen, lasting, on_shm; /* lasting: open at both the start and the end of the watch */
	bool knows_rates;
	double messages_a_second, bytes_a_second;
	size_t brief, busy; /* connections that came or went with few calls; that are busy enough to move */
	struct obstacle_found obstacles[OBSTACLES_MAX];
	size_t obstacle_count;
	enum outlook outlook;
};

struct forecast {
	pid_t pid;
	char name[PROCESS_NAME_MAX];
	bool is_loaded;
	char loss[PROBLEM_MAX], remedy[PROBLEM_MAX]; /* why shunt is not loaded; or empty */
	struct array groups;
};

/* A TCP connection, as it was first and last seen. */
struct sighting {
	struct tcp_socket first, last;
	bool was_at_start, was_at_end, has_peer_here;
	int fd;
};

/* sightings.c: appends one for each connection that the process has during the watch, sorted by inode. */
int sightings_collect(pid_t pid, struct array *out);
/* groups.c: adds the TCP connections' groups. The censuses are from just before the watch and just after. */
int groups_add_tcp(struct forecast *forecast, const struct array *sightings, const struct census censuses[2]);
/* Finds the group that `model` belongs in, or adds it. NULL if memory is short. */
struct group *group_for(struct forecast *forecast, const struct group *model);
void group_add_obstacle(struct group *group, enum fallback_reason why, bool is_peers);
/* unix_sockets.c */
int groups_add_unix(struct forecast *forecast, const struct census *census);
/* loading.c: fills in is_loaded, loss and remedy. */
void forecast_find_loading(struct forecast *forecast);
/* printing.c. `error` is NULL unless there is no forecast. */
void forecast_print_text(const struct forecast *forecast);
void forecast_print_json(const struct forecast *forecast, const char *error);

/* Returns the command's exit status. */
int forecast_process(pid_t pid, bool as_json);

static inline struct group *forecast_group(const struct forecast *forecast, size_t index)
{
	return (struct group *)forecast->groups.items + index;
}
