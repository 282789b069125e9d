#include "setup/choice.h"

#include <stdio.h>

static const struct {
	bool names_an_end;
	const char *text;
} obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_NOT_ALLOWED] = { true, "does not allow it (SHUNT_PATH or a socket option)" },
	[OBSTACLE_OTHER_HOST] = { false, "the peer is on another host" },
	[OBSTACLE_OUT_OF_REACH] = { false, "the ends share neither a network namespace nor a usable SHUNT_DIR" },
	[OBSTACLE_NO_RESOURCES] = { true, "was refused the memory or descriptors for it" },
	[OBSTACLE_BAD_MEMORY] = { true, "was not handed valid shared memory" },
	[OBSTACLE_NO_RDMA] = { true, "has no RDMA support" },
};

void choice_block(struct choice *choice, enum path path, enum obstacle obstacle, enum side side)
{
	if (!choice->obstacle[path] && obstacle)
		choice->obstacle[path] = (uint8_t)(side == SIDE_LISTENER ? obstacle | OBSTACLE_AT_LISTENER : obstacle);
}

struct choice choice_begin(unsigned allowed_paths, enum side side)
{
	struct choice choice = { 0 };
	for (enum path path = 0; path < PATH_COUNT; path++)
		if (!(allowed_paths & path_bit(path)))
			choice_block(&choice, path, OBSTACLE_NOT_ALLOWED, side);
	choice_block(&choice, PATH_RDMA, OBSTACLE_NO_RDMA, side);
	return choice;
}

void choice_merge(struct choice *choice, const struct choice *peer)
{
	for (enum path path = 0; path < PATH_COUNT; path++)
		if (!choice->obstacle[path])
			choice->obstacle[path] = peer->obstacle[path];
}

enum path choice_best(const struct choice *choice)
{
	enum path path = 0;
	while (path < PATH_COUNT && choice->obstacle[path])
		path++;
	return path;
}

static void append_obstacle(char out[REASON_MAX], enum path path, uint8_t code, enum side side)
{
	unsigned obstacle = code & ~(unsigned)OBSTACLE_AT_LISTENER;
	bool known = obstacle > OBSTACLE_NONE && obstacle < OBSTACLE_COUNT;
	const char *end = !(code & OBSTACLE_AT_LISTENER) == (side == SIDE_DIALER) ? "this end " : "the peer ";
	size_t used = strlen(out);
	snprintf(out + used, REASON_MAX - used, "%snot %s: %s%s", used ? "; " : "", path_name(path),
	         !known || obstacles[obstacle].names_an_end ? end : "",
	         known ? obstacles[obstacle].text : "declined it");
}

void choice_explain(const struct choice *choice, enum side side, char out[REASON_MAX])
{
	enum path best = choice_best(choice);
	snprintf(out, REASON_MAX, "%s",
	         best == PATH_SHM     ? "both ends are on one host"
	         : best == PATH_COUNT ? "no path is left"
	                              : "");
	for (enum path path = 0; path < best; path++)
		append_obstacle(out, path, choice->obstacle[path], side);
}
