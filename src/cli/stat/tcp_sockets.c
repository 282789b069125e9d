#include "cli/stat/tcp_sockets.h"

#include "cli/stat/process_facts.h"
#include "cli/stat/sock_diag.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <unistd.h>

/* The TCP states. netinet/tcp.h defines them, but its tcp_info lacks the byte counts and clashes with the kernel's. */
enum { ESTABLISHED = 1, FIN_WAIT1 = 4, FIN_WAIT2 = 5, CLOSE_WAIT = 8, LAST_ACK = 9, LISTEN = 10, CLOSING = 11 };
enum {
	PEER_HAS_ENDED = 1 << CLOSE_WAIT | 1 << LAST_ACK | 1 << CLOSING,
	WANTED = 1 << LISTEN | 1 << ESTABLISHED | 1 << FIN_WAIT1 | 1 << FIN_WAIT2 | PEER_HAS_ENDED,
};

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
	return ip_address_unmapped(address);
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
	out->sent_segments = info.tcpi_data_segs_out;
	out->received_segments = info.tcpi_data_segs_in;
	out->knows_bytes = true;
}

static int add_diag_reply(struct nlmsghdr *header, void *sockets)
{
	struct inet_diag_msg *message = NLMSG_DATA(header);
	struct tcp_socket found = {
		.inode = message->idiag_inode,
		.is_listener = message->idiag_state == LISTEN,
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

/* Returns UNAVAILABLE, with nothing added and no problem set, if sock_diag does not answer. */
static int load_from_sock_diag(struct array *sockets, int family, pid_t pid)
{
	const struct inet_diag_req_v2 request = { .sdiag_family = (uint8_t)family,
		                                  .sdiag_protocol = IPPROTO_TCP,
		                                  .idiag_ext = 1 << (INET_DIAG_INFO - 1),
		                                  .idiag_states = WANTED };
	const size_t count = sockets->count;
	const int result = sock_diag_dump(pid, &request, sizeof request, add_diag_reply, sockets);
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

static int load_from_proc(struct array *sockets, int family, pid_t pid)
{
	char line[512], local[40], peer[40], state[3], inode[21];
	FILE *listing = fopen(process_path(pid, family == AF_INET ? "net/tcp" : "net/tcp6").text, "re");
	if (!listing)
		return 0;
	int result = 0;
	while (result == 0 && fgets(line, sizeof line, listing)) {
		if (sscanf(line, " %*[0-9]: %39s %39s %2s %*s %*s %*s %*s %*s %20s", local, peer, state, inode) != 4 ||
		    !is_among(strtoul(state, NULL, 16), WANTED))
			continue;
		const struct tcp_socket found = { .inode = strtoull(inode, NULL, 10),
			                          .is_listener = strtoul(state, NULL, 16) == LISTEN,
			                          .local = parse_address(family, local),
			                          .peer = parse_address(family, peer) };
		result = array_append(sockets, &found, sizeof found);
	}
	fclose(listing);
	return result;
}

static int compare_inodes(const void *first, const void *second)
{
	const struct tcp_socket *a = first, *b = second;
	return ORDER_OF(a->inode, b->inode);
}

static int load_namespace(struct tcp_sockets *all, pid_t pid)
{
	static const int families[] = { AF_INET, AF_INET6 };
	const uint64_t namespace = process_network(pid), *loaded = all->namespaces.items;
	const size_t first = all->sockets.count;
	for (size_t i = 0; i < all->namespaces.count; i++)
		if (loaded[i] == namespace)
			return 0;
	int result = array_append(&all->namespaces, &namespace, sizeof namespace);
	for (size_t i = 0; result == 0 && i < sizeof families / sizeof *families; i++)
		if ((result = load_from_sock_diag(&all->sockets, families[i], pid)) == UNAVAILABLE)
			result = load_from_proc(&all->sockets, families[i], pid);
	for (size_t i = first; i < all->sockets.count; i++)
		((struct tcp_socket *)all->sockets.items)[i].network = namespace;
	return result;
}

int tcp_sockets_load(struct tcp_sockets *all, pid_t pid)
{
	/* A socket stays in the namespace where it was made, which for a process that has moved is most often ours. */
	return load_namespace(all, getpid()) == 0 ? load_namespace(all, pid) : FAILED;
}

/* By port first, so that the listeners on one port are together. */
static int compare_address(const union ip_address *a, const union ip_address *b)
{
	if (a->v4.sin_port != b->v4.sin_port || a->any.sa_family != b->any.sa_family)
		return a->v4.sin_port != b->v4.sin_port ? ORDER_OF(a->v4.sin_port, b->v4.sin_port)
		                                        : ORDER_OF(a->any.sa_family, b->any.sa_family);
	return a->any.sa_family == AF_INET ? ORDER_OF(a->v4.sin_addr.s_addr, b->v4.sin_addr.s_addr)
	                                   : memcmp(&a->v6.sin6_addr, &b->v6.sin6_addr, sizeof a->v6.sin6_addr);
}

/* Listeners on one port are equal. */
static int compare_ends(const void *first, const void *second)
{
	const struct tcp_socket *a = first, *b = second;
	if (a->is_listener || b->is_listener)
		return a->is_listener != b->is_listener ? ORDER_OF(a->is_listener, b->is_listener)
		                                        : ORDER_OF(a->local.v4.sin_port, b->local.v4.sin_port);
	const int result = compare_address(&a->local, &b->local);
	return result ? result : compare_address(&a->peer, &b->peer);
}

int tcp_sockets_index(struct tcp_sockets *all)
{
	array_sort(&all->sockets, sizeof(struct tcp_socket), compare_inodes);
	for (size_t i = 0; i < all->sockets.count; i++)
		if (array_append(&all->by_addresses, (struct tcp_socket *)all->sockets.items + i,
		                 sizeof(struct tcp_socket)) != 0)
			return FAILED;
	array_sort(&all->by_addresses, sizeof(struct tcp_socket), compare_ends);
	return 0;
}

struct tcp_socket *tcp_sockets_find(const struct tcp_sockets *all, uint64_t inode)
{
	return array_find(&all->sockets, &(struct tcp_socket){ .inode = inode }, sizeof(struct tcp_socket),
	                  compare_inodes);
}

/* Returns the first socket that equals `key` by compare_ends, and sets *count. */
static const struct tcp_socket *find_equal(const struct tcp_sockets *all, const struct tcp_socket *key, size_t *count)
{
	const struct tcp_socket *items = all->by_addresses.items,
				*found = array_find(&all->by_addresses, key, sizeof *key, compare_ends);
	while (found && found > items && compare_ends(found - 1, key) == 0)
		found--;
	for (*count = 0;
	     found && found + *count < items + all->by_addresses.count && compare_ends(found + *count, key) == 0;)
		++*count;
	return found;
}

const struct tcp_socket *tcp_sockets_peer_of(const struct tcp_sockets *all, const struct tcp_socket *socket)
{
	size_t count;
	const struct tcp_socket *found =
		find_equal(all, &(struct tcp_socket){ .local = socket->peer, .peer = socket->local }, &count);
	for (size_t i = 0; i < count; i++)
		if (found[i].network == socket->network)
			return &found[i];
	return count == 1 && !ip_address_is_loopback(&socket->peer) ? found : NULL;
}

/* Whether a connection shows that the namespace has that address. */
static bool has_address(const struct tcp_sockets *all, uint64_t network, const union ip_address *address)
{
	const struct tcp_socket *items = all->sockets.items;
	for (size_t i = 0; i < all->sockets.count; i++)
		if (items[i].network == network && compare_address(&items[i].local, address) == 0)
			return true;
	return false;
}

const struct tcp_socket *tcp_sockets_listener(const struct tcp_sockets *all, const union ip_address *address,
                                              uint64_t network)
{
	size_t count;
	const struct tcp_socket *found =
		find_equal(all, &(struct tcp_socket){ .local = *address, .is_listener = true }, &count);
	for (size_t i = 0; i < count; i++)
		if (network ? found[i].network == network && (ip_address_is_any(&found[i].local) ||
		                                              compare_address(&found[i].local, address) == 0)
		            : has_address(all, found[i].network, address))
			return &found[i];
	return NULL;
}

void tcp_sockets_free(struct tcp_sockets *all)
{
	array_free(&all->sockets);
	array_free(&all->namespaces);
	array_free(&all->by_addresses);
}
