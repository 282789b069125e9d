#include "setup/choice.h"

#include <stdio.h>
#include <sys/resource.h>

#include "paths/rdma/rdma.h"

static const struct {
	bool names_an_end;
	const char *text;
} obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_NOT_ALLOWED] = { true, "does not allow it (SHUNT_PATH or a socket option)" },
	[OBSTACLE_OTHER_HOST] = { false, "the peer is on another host" },
	[OBSTACLE_OUT_OF_REACH] = { false, "the ends share neither a network namespace nor a usable SHUNT_DIR" },
	[OBSTACLE_NO_RESOURCES] = { true, "was refused the memory or descriptors for it" },
	[OBSTACLE_BAD_MEMORY] = { true, "was not handed valid shared memory (is the other end of another release?)" },
	[OBSTACLE_NO_RDMA] = { true, "has no RDMA device that it may use" },
	[OBSTACLE_NO_RDMA_LIBRARY] = { true, "has an RDMA device, but not libibverbs and librdmacm" },
	[OBSTACLE_PORT_DOWN] = { true, "has its RDMA port down" },
	[OBSTACLE_NO_ROUTE] = { true, "has no route over RDMA for that address" },
	[OBSTACLE_NO_ANSWER] = { false, "the peer's RDMA device did not answer in time" },
	[OBSTACLE_RDMA_REFUSED] = { false, "the request over RDMA was rejected" },
	[OBSTACLE_LOCKED_MEMORY] = { true, "reached its locked-memory limit" },
	[OBSTACLE_SHARED_LISTENER] = { true, "accepts in a forked process, which RDMA does not reach" },
	[OBSTACLE_NO_HELLO] = { false, "the peer is a stock rsocket, or TCP does not reach it" },
	[OBSTACLE_MEMORY_CAP] = { true, "reached its cap on ring memory (raise SHUNT_MEMORY)" },
	[OBSTACLE_NO_PERMISSION] = { true, "lacks the privileges to open its RDMA device" },
	[OBSTACLE_IWARP_NEEDS_HELLO] = { true, "would use iWARP, which shares TCP's ports and so needs shunt's hello" },
};

enum obstacle obstacle_of_rdma_error(int error)
{
	switch (-error) {
	case 0:
		return OBSTACLE_NONE;
	case ENODEV:
		return OBSTACLE_NO_RDMA;
	case ELIBACC:
		return OBSTACLE_NO_RDMA_LIBRARY;
	case ENETDOWN:
		return OBSTACLE_PORT_DOWN;
	case EHOSTUNREACH:
		return OBSTACLE_NO_ROUTE;
	case ETIMEDOUT:
		return OBSTACLE_NO_ANSWER;
	case ECONNREFUSED:
	case EPROTO:
		return OBSTACLE_RDMA_REFUSED;
	case EDQUOT:
		return OBSTACLE_LOCKED_MEMORY;
	case EACCES:
		return OBSTACLE_NO_PERMISSION;
	case -RC_NEEDS_HELLO:
		return OBSTACLE_IWARP_NEEDS_HELLO;
	default:
		return OBSTACLE_NO_RESOURCES;
	}
}

enum obstacle obstacle_of_shm_error(int error)
{
	switch (-error) {
	case 0:
		return OBSTACLE_NONE;
	case EDQUOT:
		return OBSTACLE_MEMORY_CAP;
	case EPROTO:
		return OBSTACLE_BAD_MEMORY;
	default:
		return OBSTACLE_NO_RESOURCES;
	}
}

static unsigned obstacle_in(uint8_t code)
{
	return code & ~(unsigned)OBSTACLE_AT_LISTENER;
}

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
	if (allowed_paths & path_bit(PATH_RDMA))
		choice_block(&choice, PATH_RDMA, obstacle_of_rdma_error(fabric_probe()), side);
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

static void append_remedy(char out[REASON_MAX], bool is_here)
{
	struct rlimit limit;
	size_t used = strlen(out);
	if (is_here && getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
		snprintf(out + used, REASON_MAX - used, " of %ju KiB", (uintmax_t)limit.rlim_cur / KIB);
	used = strlen(out);
	snprintf(out + used, REASON_MAX - used, " (raise it with 'ulimit -l' or systemd's LimitMEMLOCK=)");
}

static void append_obstacle(char out[REASON_MAX], enum path path, uint8_t code, enum side side)
{
	unsigned obstacle = obstacle_in(code);
	bool known = obstacle > OBSTACLE_NONE && obstacle < OBSTACLE_COUNT;
	bool is_here = !(code & OBSTACLE_AT_LISTENER) == (side == SIDE_DIALER);
	size_t used = strlen(out);
	snprintf(out + used, REASON_MAX - used, "%snot %s: %s%s", used ? "; " : "", path_name(path),
	         known && !obstacles[obstacle].names_an_end ? ""
	         : is_here                                  ? "this end "
	                                                    : "the peer ",
	         known ? obstacles[obstacle].text : "declined it");
	if (obstacle == OBSTACLE_LOCKED_MEMORY)
		append_remedy(out, is_here);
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

int choice_refuse(const struct choice *choice, enum side side, char out[REASON_MAX])
{
	choice_explain(choice, side, out);
	if (obstacle_in(choice->obstacle[PATH_RDMA]) != OBSTACLE_LOCKED_MEMORY)
		return -ECONNREFUSED;
	log_once_to_stderr(out);
	return -ENOMEM;
}
