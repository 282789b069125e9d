/* Receiving datagrams, from the kernel and from senders' rings in turn. */
#include <stdlib.h>

#include "base/clock.h"
#include "core/datagram/datagram.h"

/* The kernel gets its turn this often while rings are busy. Packets that are not for the program are dropped in
 * batches, so that a flood of them cannot hold a caller for ever. */
enum { KERNEL_TURN = 16, DROPS_MAX = 1024, EVENT_BATCH = 64 };

void datagram_set_next(struct datagram *datagram, size_t begin, size_t end)
{
	datagram->has_next = true;
	datagram->next_begin = begin;
	datagram->next_end = end;
	datagram->received++;
}

static bool take_record(void *owner, const void *record, size_t size)
{
	struct sender *sender = owner;
	struct datagram *datagram = sender->datagram;
	if (size < DATAGRAM_RECORD_HEAD || size > sizeof datagram->next)
		return false;
	memcpy(datagram->next, record, size);
	datagram->next_from = sender->address;
	datagram_set_next(datagram, DATAGRAM_RECORD_HEAD, size);
	return true;
}

static void retire(struct datagram *datagram, struct sender *sender)
{
	list_remove(&sender->node);
	list_append(&datagram->retired, &sender->node);
	datagram_schedule_cleanup(datagram, 0);
}

bool datagram_retire_link(struct datagram *datagram, struct link *link)
{
	struct sender *holder = calloc(1, sizeof *holder);
	if (holder) {
		holder->link = link;
		list_init(&holder->node);
		retire(datagram, holder);
	}
	return holder != NULL;
}

static void answer_invitation(struct datagram *datagram, size_t size)
{
	if (!(datagram->sock->options.paths & path_bit(PATH_SHM)) || datagram->sender_count >= DATAGRAM_PEERS_MAX ||
	    !waiter_is_open(&datagram->waiter))
		return;
	struct sender *sender = malloc(sizeof *sender);
	const struct link callbacks = { .changed = datagram_ignore_change, .on_record = take_record, .owner = sender };
	if (!sender)
		return;
	*sender = (struct sender){ .datagram = datagram, .address = datagram->next_from, .is_new = true };
	if (invite_answer(datagram->next, size, &callbacks, &sender->link) != 0) {
		free(sender);
		return;
	}
	list_append(&datagram->senders, &sender->node);
	if (sys_epoll_ctl(datagram->waiter.epoll_fd, EPOLL_CTL_ADD, sender->link->source.fd, EPOLLIN | EPOLLET, 0) !=
	    0) {
		retire(datagram, sender);
		return;
	}
	datagram->sender_count++;
	sender->link->ops->arm(sender->link, POLLIN); /* for any thread that is already asleep */
}

static bool is_header(const struct udp_header *header, size_t size)
{
	size_t length = header->ip_version == 4 ? UDP_HEADER_V4 : header->ip_version == 6 ? UDP_HEADER_V6 : 0;
	return header->tag == UDP_TAG && (header->operation == UDP_DATA || header->operation == UDP_REPLY) && length &&
	       header->length == length && size >= length;
}

bool datagram_take_from_kernel(struct datagram *datagram)
{
	for (int i = 0; i < DROPS_MAX; i++) {
		socklen_t from_size = sizeof datagram->next_from;
		ssize_t size = sys_size(SYS_recvfrom, datagram->sock->handle.fd, datagram->next, sizeof datagram->next,
		                        MSG_DONTWAIT | MSG_TRUNC, &datagram->next_from, &from_size);
		struct udp_header header;
		if (size < 0)
			return false;
		memcpy(&header, datagram->next, sizeof header);
		if ((size_t)size > sizeof datagram->next || !is_header(&header, (size_t)size)) {
			answer_invitation(datagram, (size_t)size);
			continue;
		}
		device_take_header(datagram, &header);
		if (header.operation == UDP_DATA) {
			datagram_set_next(datagram, header.length, (size_t)size);
			return true;
		}
	}
	waiter_kick(&datagram->waiter);
	return true;
}

static void take_from_ring(struct datagram *datagram, struct sender *sender)
{
	struct link *link = sender->link;
	if (sender->is_new && !link->ops->ready(link, POLLIN, KERNEL_UNASKED))
		return;
	if (sender->is_new && datagram_take_from_kernel(datagram))
		return;
	sender->is_new = false;
	int result = link->ops->deliver(link, 1);
	if (result < 0) {
		datagram->sender_count--;
		retire(datagram, sender);
	} else if (result > 0) {
		list_remove(&sender->node);
		list_append(&datagram->senders, &sender->node);
	}
}

static void take_from_rings(struct datagram *datagram)
{
	list_for_each(node, &datagram->senders) {
		take_from_ring(datagram, container_of(node, struct sender, node));
		if (datagram->has_next)
			return;
	}
}

bool datagram_has_next(struct datagram *datagram)
{
	bool kernel_first = datagram->received % KERNEL_TURN == 0;
	if (!datagram->has_next && kernel_first)
		datagram_take_from_kernel(datagram);
	if (!datagram->has_next)
		take_from_rings(datagram);
	if (!datagram->has_next)
		device_receive(datagram);
	if (!datagram->has_next && !kernel_first)
		datagram_take_from_kernel(datagram);
	return datagram->has_next;
}

static ssize_t receive_locked(struct datagram *datagram, struct iov_cursor *to, struct msghdr *message, int flags)
{
	if (!datagram_has_next(datagram))
		return -EAGAIN;
	size_t size = datagram->next_end - datagram->next_begin, count = min_size(size, to->left);
	iov_scatter(to, datagram->next + datagram->next_begin, count);
	datagram->has_next = flags & MSG_PEEK;
	if (message) {
		socklen_t from_size = message->msg_name ? ip_address_size(&datagram->next_from) : 0;
		if (message->msg_name)
			memcpy(message->msg_name, &datagram->next_from, min_size(message->msg_namelen, from_size));
		message->msg_namelen = from_size;
		message->msg_flags = count < size ? MSG_TRUNC : 0;
	}
	return (ssize_t)(flags & MSG_TRUNC ? size : count);
}

ssize_t datagram_receive(struct sock *sock, struct iov_cursor *to, struct msghdr *message, int flags)
{
	struct pollfd readable = { .fd = sock->handle.fd, .events = POLLIN };
	for (uint64_t deadline = 0;;) {
		struct datagram *datagram = datagram_lock(sock);
		ssize_t result = receive_locked(datagram, to, message, flags);
		/* This call may have consumed the doorbell of a sleeping thread, for which more datagrams may be
		 * waiting. */
		bool others_must_look = result >= 0 && sock->watcher_count > 0;
		object_unlock(&datagram->lock);
		if (others_must_look)
			sock_changed(sock);
		if (result == -EAGAIN)
			pthread_testcancel();
		if (result != -EAGAIN || !sock_may_block(sock, flags))
			return result;
		if (!handle_is_open(&sock->handle))
			return -EBADF;
		deadline = deadline ? deadline : deadline_after(sock->options.receive_timeout);
		if ((result = shunt_sock_poll(&readable, 1, time_until(deadline))) <= 0)
			return result ? result : -EAGAIN;
	}
}

void senders_arm(struct datagram *datagram)
{
	struct epoll_event events[EVENT_BATCH];
	if (datagram->sender_count > 0)
		sys_epoll_take(datagram->waiter.epoll_fd, events, EVENT_BATCH);
	device_arm(datagram);
	list_for_each(node, &datagram->senders) {
		struct link *link = container_of(node, struct sender, node)->link;
		link->ops->arm(link, POLLIN);
	}
}

void senders_free(struct list *senders, bool closing)
{
	list_for_each(node, senders) {
		struct sender *sender = container_of(node, struct sender, node);
		if (closing)
			invite_close_link(sender->link);
		free(sender);
	}
	list_init(senders);
}
