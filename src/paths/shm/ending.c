/* How an shm link ends. Shutdown and reset are flags in each end's `end_state` in shared memory. Close and death are
 * learned from the socket, because only the kernel knows when the last process has closed it. */
#include "paths/shm/shm_link.h"

static void wake_own_sleepers(struct shm_link *shm)
{
	wakeup_own_sleepers(&shm->state->reader.ring.control->data_wakeup);
	wakeup_own_sleepers(&shm->state->writer.ring.control->room_wakeup);
	if (shm_has_two_lanes(shm))
		wakeup_own_sleepers(&shm->record_writer->ring.control->room_wakeup);
}

static void publish_end_state(struct shm_link *shm, uint64_t flags)
{
	/* Sequentially consistent, paired with the load in shm_catch_up and with the fence in wakeup_request. */
	atomic_fetch_or(shm->own_end_state, flags);
	wakeup_deliver(&shm->state->writer.ring.control->data_wakeup, shm->link.fd);
	wakeup_deliver(&shm->state->reader.ring.control->room_wakeup, shm->link.fd);
	if (shm_has_two_lanes(shm))
		wakeup_deliver(&shm->record_reader->ring.control->room_wakeup, shm->link.fd);
}

/* Also shuts the socket down, since damaged memory might not carry the reset to the peer. */
static void reset_peer(struct shm_link *shm)
{
	publish_end_state(shm, END_RESET);
	sys(SYS_shutdown, shm->link.fd, SHUT_RDWR);
	wake_own_sleepers(shm);
}

int shm_fail(struct shm_link *shm, int error, const char *why)
{
	error = link_fail(&shm->link, error, why);
	reset_peer(shm);
	return error;
}

int shm_fail_damaged(struct shm_link *shm)
{
	return shm_fail(shm, -EPROTO, "the shared ring is damaged: something wrote over it");
}

static void peer_has_gone(struct shm_link *shm, uint64_t end_state)
{
	int error = sys_take_socket_error(shm->link.fd);
	/* The kernel also resets for a doorbell byte that was never read, so its ECONNRESET means no more than
	 * "gone". */
	if (error && error != -ECONNRESET && error != -EPIPE)
		shm_fail(shm, error, "the network between the two ends failed");
	else if (!(end_state & END_OPENED))
		shm_fail(shm, -ECONNRESET, "the listener closed before it accepted the connection");
	else if (end_state & END_RESET_AT_CLOSE)
		shm_fail(shm, -ECONNRESET, "the peer reset the connection");
	else if (!(end_state & END_READS_NO_MORE) && !ring_is_drained(&shm->state->writer))
		shm_fail(shm, -ECONNRESET, "the peer closed or died with data unread");
	else
		link_end(&shm->link, ENDED_PEER | ENDED_PEER_WRITING);
	/* If it was the network that cut the socket, a peer that lives on must not go on writing. */
	publish_end_state(shm, END_READS_NO_MORE);
	wake_own_sleepers(shm);
}

static void handle_end_state(struct shm_link *shm, uint64_t end_state)
{
	if (end_state & (END_CLOSE_UNIT - 1) & ~(uint64_t)END_FLAGS) {
		shm_fail_damaged(shm);
		return;
	}
	link_end(&shm->link, (end_state & END_FINISHED ? ENDED_PEER_WRITING : 0U) |
	                             (end_state & END_READS_NO_MORE ? ENDED_PEER : 0U));
	if (end_state & END_RESET)
		shm_fail(shm, -ECONNRESET, "the peer reset the connection");
}

static bool is_over(struct shm_link *shm)
{
	unsigned ended = link_ended(&shm->link), both = ENDED_PEER | ENDED_PEER_WRITING;
	return (ended & ENDED_IN_ERROR) || (ended & both) == both;
}

void shm_check_peer(struct shm_link *shm)
{
	/* The socket first: once it has closed, the end state and the ring are final. */
	bool gone = sys_poll_now(shm->link.fd, POLLRDHUP) != 0;
	/* Sequentially consistent, paired with publish_end_state: we see every record that the peer wrote before it. */
	uint64_t end_state = atomic_load(shm->peer_end_state);
	/* A reset shuts the socket without closing it, and sets END_RESET first. */
	if (gone && !((end_state | *shm->own_end_state) & END_RESET))
		shm->state->peer_has_closed = true;
	if (!is_over(shm))
		handle_end_state(shm, end_state);
	if (gone && !is_over(shm))
		peer_has_gone(shm, end_state);
}

unsigned shm_catch_up(struct shm_link *shm)
{
	if (!service_is_watching(&shm->socket_watch)) {
		int error = service_watch(&shm->socket_watch, shm->link.fd, EPOLLRDHUP | EPOLLET);
		if (error)
			shm_fail(shm, error, "there is no thread or descriptor left with which to watch the peer");
	}
	uint64_t end_state = atomic_load(shm->peer_end_state);
	if (end_state != END_OPENED)
		shm_check_peer(shm);
	/* Release, paired with the acquire in shm_ended: whoever skips this function sees the bits that it set. */
	atomic_store_explicit(&shm->state->handled_end_state, end_state, memory_order_release);
	return link_ended(&shm->link);
}

void shm_socket_event(struct service_watch *watch, uint32_t events)
{
	struct shm_link *shm = container_of(watch, struct shm_link, socket_watch);
	shm_serve_records(shm);
	if (!(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)))
		return;
	shm_check_peer(shm);
	/* Also if another thread or process set the bits first: it may have been killed before it woke anyone. */
	wake_own_sleepers(shm);
	shm->link.changed(shm->link.owner);
}

void shm_shutdown(struct link *link)
{
	struct shm_link *shm = shm_of(link);
	unsigned ended = link_ended(link);
	if (ended & ENDED_IN_ERROR) {
		reset_peer(shm);
		return;
	}
	/* Under the lock, so that no write that was accepted can follow END_FINISHED. */
	if ((ended & ENDED_WRITING) && link_lock(link, &shm->state->write_lock) == 0) {
		struct ring_writer *writer = &shm->state->writer;
		writer->ring.control->written = ring_position(&writer->position); /* in case it was overwritten */
		publish_end_state(shm, ended & ENDED_READING ? END_FINISHED | END_READS_NO_MORE : END_FINISHED);
		shared_unlock(&shm->state->write_lock);
	}
	wake_own_sleepers(shm);
}

void shm_leave(struct shm_link *shm, bool reset)
{
	service_unwatch(&shm->socket_watch);
	if (reset)
		atomic_fetch_or(shm->own_end_state, END_RESET_AT_CLOSE);
	sys_close(shm->link.fd);
	/* With this a peer that never sleeps sees the close as soon as it would on TCP, without its service thread. */
	atomic_fetch_add(shm->own_end_state, END_CLOSE_UNIT);
}
