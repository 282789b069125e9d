#include "cli/stat/tcp_sockets.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The TCP states. netinet/tcp.h defines them, but its tcp_info lacks the byte counts and clashes with the kernel's. */
enum { ESTABLISHED = 1, FIN_WAIT1 = 4, FIN_WAIT2 = 5, CLOSE_WAIT = 8, LAST_ACK = 9, CLOSING = 11 };
enum {
	PEER_HAS_ENDED = 1 << CLOSE_WAIT | 1 << LAST_ACK | 1 << CLOSING,
	CONNECTED = 1 << ESTABLISHED | 1 << FIN_WAIT1 | 1 << FIN_WAIT2 | PEER_HAS_ENDED,
};
enum { REPLY_MAX = 32768 };

static bool is_among(unsigned long state, unsigned states)
{
	return state <= CLOSING && states >> state & 1;
}

static union ip_address address_of(int family, const uint32_t host[4], uint16_t network_port)
{
	union ip_address address = { .v6 = { .sin6_family = (sa_family_t)family, .sin6_port = network_port } };
	if (family == AF_INET)
		address.v4.sin_addr.s_addr = host[0];
	else
		memcpy(&address.v6.sin6_addr, host, sizeof address.v6.sin6_addr);
	return address;
}

/* Sets the bytes that the program has written and read, as a stats slot counts them, and not the bytes that have
 * crossed the wire. */
static void set_bytes(struct tcp_socket *out, const struct inet_diag_msg *message, struct rtattr *attribute)
{
	struct tcp_info info = { 0 };
	const size_t needed = offsetof(struct tcp_info, tcpi_bytes_retrans) + sizeof info.tcpi_bytes_retrans;
	if (RTA_PAYLOAD(attribute) < needed)
		return;
	memcpy(&info, RTA_DATA(attribute), needed);
	/* The peer's FIN counts as a byte, and is the last to be read. */
	const uint64_t unread =
		message->idiag_rqueue ? message->idiag_rqueue : is_among(message->idiag_state, PEER_HAS_ENDED);
	const uint64_t written = info.tcpi_bytes_sent + info.tcpi_notsent_bytes;
	out->sent = written > info.tcpi_bytes_retrans ? written - info.tcpi_bytes_retrans : 0;
	out->received = info.tcpi_bytes_received > unread ? info.tcpi_bytes_received - unread : 0;
	out->knows_bytes = true;
}

static int add_diag_reply(struct array *sockets, struct nlmsghdr *header)
{
	struct inet_diag_msg *message = NLMSG_DATA(header);
	struct tcp_socket found = {
		.inode = message->idiag_inode,
		.local = address_of(message->idiag_family, message->id.idiag_src, message->id.idiag_sport),
		.peer = address_of(message->idiag_family, message->id.idiag_dst, message->id.idiag_dport),
	};
	long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof *message);
	for (struct rtattr *attribute = (void *)(message + 1); RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == INET_DIAG_INFO)
			set_bytes(&found, message, attribute);
	return array_append(sockets, &found, sizeof found);
}

static int read_diag_replies(int fd, struct array *sockets)
{
	static _Alignas(struct nlmsghdr) char reply[REPLY_MAX];
	for (ssize_t left; (left = recv(fd, reply, sizeof reply, 0)) > 0;)
		for (struct nlmsghdr *header = (void *)reply; NLMSG_OK(header, left);
		     header = NLMSG_NEXT(header, left)) {
			if (header->nlmsg_type == NLMSG_DONE)
				return *(const int *)NLMSG_DATA(header) == 0 ? 0 : UNAVAILABLE;
			if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return UNAVAILABLE;
			if (add_diag_reply(sockets, header) != 0)
				return FAILED;
		}
	return UNAVAILABLE;
}

/* Works only for this process's namespace. Returns UNAVAILABLE, with nothing added and no problem set, if sock_diag
 * does not answer. */
static int load_from_sock_diag(struct array *sockets, int family)
{
	const struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ .nlmsg_len = sizeof request,
		  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		{ .sdiag_family = (uint8_t)family,
		  .sdiag_protocol = IPPROTO_TCP,
		  .idiag_ext = 1 << (INET_DIAG_INFO - 1),
		  .idiag_states = CONNECTED },
	};
	const size_t count = sockets->count;
	const int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (fd < 0)
		return UNAVAILABLE;
	const int result = send(fd, &request, sizeof request, 0) < 0 ? UNAVAILABLE : read_diag_replies(fd, sockets);
	close(fd);
	if (result == UNAVAILABLE)
		sockets->count = count;
	return result;
}

/* "0100007F:1F90": the host is in words of eight digits, each as it lies in memory. */
static union ip_address parse_address(int family, const char *text)
{
	enum { DIGITS = 8 };
	uint32_t host[4] = { 0 };
	for (size_t i = 0; i < 4 && strcspn(text, ":") >= DIGITS; i++, text += DIGITS) {
		char word[DIGITS + 1] = "";
		host[i] = (uint32_t)strtoul(memcpy(word, text, DIGITS), NULL, 16);
	}
	return address_of(family, host, htons((uint16_t)strtoul(text + (*text == ':'), NULL, 16)));
}

static int load_from_proc(struct array *sockets, int family, const char *process)
{
	char path[64], line[512], local[40], peer[40], state[3], inode[21];
	snprintf(path, sizeof path, "/proc/%s/net/%s", process, family == AF_INET ? "tcp" : "tcp6");
	FILE *listing = fopen(path, "re");
	if (!listing)
		return 0;
	int result = 0;
	while (result == 0 && fgets(line, sizeof line, listing)) {
		if (sscanf(line, " %*[0-9]: %39s %39s %2s %*s %*s %*s %*s %*s %20s", local, peer, state, inode) != 4 ||
		    !is_among(strtoul(state, NULL, 16), CONNECTED))
			continue;
		const struct tcp_socket found = { .inode = strtoull(inode, NULL, 10),
			                          .local = parse_address(family, local),
			                          .peer = parse_address(family, peer) };
		result = array_append(sockets, &found, sizeof found);
	}
	fclose(listing);
	return result;
}

static uint64_t namespace_of(const char *process)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof path, "/proc/%s/ns/net", process);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

static int compare_inodes(const void *first, const void *second)
{
	const struct tcp_socket *a = first, *b = second;
	return ORDER_OF(a->inode, b->inode);
}

static int load_namespace(struct tcp_sockets *all, const char *process)
{
	static const int families[] = { AF_INET, AF_INET6 };
	const uint64_t namespace = namespace_of(process), *loaded = all->namespaces.items;
	for (size_t i = 0; i < all->namespaces.count; i++)
		if (loaded[i] == namespace)
			return 0;
	int result = array_append(&all->namespaces, &namespace, sizeof namespace);
	for (size_t i = 0; result == 0 && i < sizeof families / sizeof *families; i++) {
		result = namespace == namespace_of("self") ? load_from_sock_diag(&all->sockets, families[i])
		                                           : UNAVAILABLE;
		if (result == UNAVAILABLE)
			result = load_from_proc(&all->sockets, families[i], process);
	}
	array_sort(&all->sockets, sizeof(struct tcp_socket), compare_inodes);
	return result;
}

int tcp_sockets_load(struct tcp_sockets *all, pid_t pid)
{
	char process[sizeof "-2147483648"];
	snprintf(process, sizeof process, "%d", pid);
	/* A socket stays in the namespace where it was made, which for a process that has moved is most often ours. */
	return load_namespace(all, "self") == 0 ? load_namespace(all, process) : FAILED;
}

struct tcp_socket *tcp_sockets_find(const struct tcp_sockets *all, uint64_t inode)
{
	return array_find(&all->sockets, &(struct tcp_socket){ .inode = inode }, sizeof(struct tcp_socket),
	                  compare_inodes);
}

void tcp_sockets_free(struct tcp_sockets *all)
{
	array_free(&all->sockets);
	array_free(&all->namespaces);
}
