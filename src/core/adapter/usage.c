/* A queue pair is listed from its first message on, since only then is its path known. */
#include <stdio.h>

#include "core/adapter/queue_pair.h"

static void record_first_use(void)
{
	char line[sizeof "-2147483648 \n" + NAME_MAX];
	if (adapter.has_carried || !settings()->use_file[0])
		return;
	adapter.has_carried = true;
	int size = snprintf(line, sizeof line, "%d %.*s\n", process_id(), NAME_MAX, program_invocation_short_name);
	int fd = sys(SYS_openat, AT_FDCWD, settings()->use_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK,
	             0666);
	int result = fd < 0 ? fd : sys(SYS_write, fd, line, size);
	sys_close(fd);
	if (result < 0)
		log_report("shunt0: cannot write to %s (SHUNT_VERBS_USED): %s", settings()->use_file,
		           error_text(result));
}

static const char *type_name(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" : type == IBV_QPT_UD ? "UD" : "XRC";
}

void usage_describe(struct queue_pair *pair, struct peer *peer)
{
	char text[STATS_REASON_MAX];
	struct stats_description description;
	if (peer && peer->connection)
		pair->path = strcmp(shunt_path(peer->connection), path_name(PATH_SHM)) == 0 ? STATS_SHM : STATS_TCP;
	else if (!pair->is_described)
		pair->path = STATS_UDP; /* as multicast is */
	int size = snprintf(text, sizeof text, "queue pair %#x, %s, in %s", pair->public.qp_num,
	                    type_name(pair->public.qp_type), state_name(state_of(pair)));
	if (pair->attributes.dest_qp_num)
		snprintf(text + size, sizeof text - (size_t)size, ", connected to %#x", pair->attributes.dest_qp_num);
	stats_describe(&description, FACE_QUEUE_PAIR, pair->path, -1, text);
	stats_slot_open(&pair->stats_slot, &description);
	pair->is_described = true;
	record_first_use();
}
