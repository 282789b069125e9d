/* Groups a process's connections to named Unix sockets. The kernel counts no traffic on them. */
#include "cli/forecast/forecast.h"
#include "cli/stat/sock_diag.h"
#include "cli/stat/text.h"

#include <linux/rtnetlink.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>

struct unix_socket {
	uint32_t inode, peer;
	char name[GROUP_ADDRESS_MAX];
};

static int add_reply(struct nlmsghdr *header, void *sockets)
{
	struct unix_diag_msg *message = NLMSG_DATA(header);
	struct unix_socket found = { .inode = message->udiag_ino };
	long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof *message);
	for (struct rtattr *attribute = (void *)(message + 1); RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left)) {
		const size_t size = RTA_PAYLOAD(attribute);
		if (attribute->rta_type == UNIX_DIAG_PEER && size == sizeof found.peer)
			memcpy(&found.peer, RTA_DATA(attribute), size);
		if (attribute->rta_type == UNIX_DIAG_NAME && size < sizeof found.name)
			memcpy(found.name, RTA_DATA(attribute), size);
	}
	if (!found.name[0] && found.name[1])
		found.name[0] = '@';
	return message->udiag_type == SOCK_STREAM ? array_append(sockets, &found, sizeof found) : 0;
}

static int compare_inodes(const void *first, const void *second)
{
	const struct unix_socket *a = first, *b = second;
	return ORDER_OF(a->inode, b->inode);
}

static const struct unix_socket *find(const struct array *sockets, uint64_t inode)
{
	return array_find(sockets, &(struct unix_socket){ .inode = (uint32_t)inode }, sizeof(struct unix_socket),
	                  compare_inodes);
}

/* The channel of a connection that has moved has an abstract name of shunt's, or a file's in SHUNT_DIR. */
static bool is_shunts(const char *name)
{
	return strncmp(name, "@shunt", strlen("@shunt")) == 0 || strncmp(basename(name), "shunt", strlen("shunt")) == 0;
}

static int add_connection(struct forecast *forecast, const struct census *census, const struct array *sockets,
                          uint64_t inode)
{
	const struct unix_socket *own = find(sockets, inode), *peer = own ? find(sockets, own->peer) : NULL;
	const char *name = peer && peer->name[0] ? peer->name : own ? own->name : "";
	if (!*name || is_shunts(name))
		return 0;
	const struct socket_holder *other = census_holder(census, own->peer);
	struct group model = { .kind = GROUP_UNIX, .outlook = OUTLOOK_STAYS };
	memcpy(model.address, name, sizeof model.address);
	text_clean(model.address);
	if (other) {
		model.peer_pid = other->process->inspection.pid;
		memcpy(model.peer_name, other->process->clean_name, PROCESS_NAME_MAX);
	}
	struct group *group = group_for(forecast, &model);
	if (!group)
		return FAILED;
	group->seen++;
	group_add_obstacle(group, OUTSIDE_UNIX, false);
	return 0;
}

int groups_add_unix(struct forecast *forecast, const struct census *census)
{
	const struct unix_diag_req request = { .sdiag_family = AF_UNIX,
		                               .udiag_states = 1 << TCP_ESTABLISHED,
		                               .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER };
	struct array sockets = { 0 };
	struct inspection held;
	int result = inspect_sockets(forecast->pid, &held);
	if (result == 0 && sock_diag_dump(forecast->pid, &request, sizeof request, add_reply, &sockets) == FAILED)
		result = FAILED;
	array_sort(&sockets, sizeof(struct unix_socket), compare_inodes);
	for (size_t i = 0; result == 0 && i < held.sockets.count; i++)
		result = add_connection(forecast, census, &sockets,
		                        ((const struct held_socket *)held.sockets.items)[i].inode);
	inspection_free(&held);
	array_free(&sockets);
	return result;
}
