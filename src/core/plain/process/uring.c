#include "core/plain/process/uring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/listing.h"
#include "base/pages.h"
#include "base/sandbox.h"
#include "core/plain/process/api.h"
#include "core/plain/table/lifetime.h"

/* From <linux/io_uring.h>, which the oldest supported systems lack. */
enum {
	SETUP_SQPOLL = 1 << 1,
	SETUP_NO_SQARRAY = 1 << 16,
	SQ_NEED_WAKEUP = 1 << 0,
	FEATURE_SINGLE_MMAP = 1 << 0,
	ENTER_GETEVENTS = 1 << 0,
	ENTER_SQ_WAKEUP = 1 << 1,
	ENTER_REGISTERED_RING = 1 << 4,
	OFFSET_OF_SUBMISSIONS = 0x10000000,
	OPERATION_EPOLL_CTL = 29,
};

struct uring_parameters {
	uint32_t sq_entries, cq_entries, flags, sq_thread_cpu, sq_thread_idle, features, wq_fd, reserved[3];
	struct {
		uint32_t head, tail, mask, entries, flags, dropped, array, reserved[3];
	} sq;
	struct {
		uint32_t head, tail, mask, entries, overflow, completions, flags, reserved[3];
	} cq;
};

/* With the names that its fields have for OPERATION_EPOLL_CTL. All zeros is a request that does nothing. */
struct uring_submission {
	uint8_t operation, flags;
	uint16_t priority;
	int32_t set_fd;
	uint64_t fd, event;
	uint32_t change, operation_flags;
	uint64_t user_data, rest[3];
};

struct uring_completion {
	uint64_t user_data;
	int32_t result;
	uint32_t flags;
};

/* A ring that has been asked for nothing but epoll_ctl. We map it too, and check each batch as it is submitted.
 *
 * A *polled* ring has a kernel thread that takes requests with no call. Once that thread sleeps, the program has to
 * wake it by io_uring_enter. So connections may move while it sleeps, until the ring's first request. But stopping or
 * tracing the process wakes that thread too, and a request may then go unseen. So only a ring like libuv's is watched,
 * whose requests are for files. */
struct uring {
	struct tracked tracked;
	struct uring_parameters layout;
	char *queues;
	struct uring_submission *submissions;
	atomic_bool is_being_entered;
};

/* Listing the descriptors takes about a microsecond for each. */
#define TIME_BETWEEN_SEARCHES (10 * SECOND)

static struct pool urings;

static size_t size_of_queues(const struct uring_parameters *layout)
{
	return max_size(layout->sq.array + layout->sq_entries * sizeof(uint32_t),
	                layout->cq.completions + layout->cq_entries * sizeof(struct uring_completion));
}

static void *map_part(int fd, size_t size, long offset)
{
	long address = sys_call(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	return address < 0 ? NULL : (void *)address;
}

void uring_destroy(struct tracked *tracked)
{
	struct uring *uring = (struct uring *)tracked;
	if (uring->queues)
		pages_unmap(uring->queues, size_of_queues(&uring->layout));
	if (uring->submissions)
		pages_unmap(uring->submissions, uring->layout.sq_entries * sizeof(struct uring_submission));
	pool_give(&urings, &tracked->pooled);
}

static bool is_polled(const struct uring *uring)
{
	return uring->layout.flags & SETUP_SQPOLL;
}

/* A program that polls a ring for the sake of its sockets keeps the thread awake far longer than libuv does. */
static bool is_like_libuvs(const struct uring_parameters *layout)
{
	enum { LIBUV_IDLE_MS = 10 };
	return layout->sq_thread_idle == LIBUV_IDLE_MS;
}

/* Any other flag may change the layout, or how requests start and complete. */
static bool can_be_watched(const struct uring_parameters *layout)
{
	return !(layout->flags & ~(uint32_t)(SETUP_NO_SQARRAY | SETUP_SQPOLL)) &&
	       (layout->features & FEATURE_SINGLE_MMAP) && (!(layout->flags & SETUP_SQPOLL) || is_like_libuvs(layout));
}

bool shunt_plain_watch_uring(int fd, const void *parameters)
{
	const struct uring_parameters *layout = parameters;
	if (plain_is_off || !can_be_watched(layout) || !sandbox_allows_essentials() || process_is_vfork_child())
		return false;
	struct uring *uring = pool_take(&urings, sizeof *uring);
	if (!uring)
		return false;
	uring->layout = *layout;
	uring->queues = map_part(fd, size_of_queues(layout), 0);
	uring->submissions = map_part(fd, layout->sq_entries * sizeof(struct uring_submission), OFFSET_OF_SUBMISSIONS);
	uring->is_being_entered = false;
	tracked_publish(&uring->tracked, TRACKED_URING);
	uring->tracked.disabled = DISABLED_IO_URING; /* so that a wait for this descriptor is the kernel's */
	shunt_plain_opened_other(fd);
	bool is_watched = uring->queues && uring->submissions && tracked_install(&uring->tracked, fd);
	if (is_watched && is_polled(uring)) /* its thread may start awake */
		shunt_plain_hand_over_all();
	tracked_release(&uring->tracked);
	return is_watched;
}

/* Sequentially consistent, paired with the kernel's and the program's release of the same index. */
static uint32_t word_at(const struct uring *uring, size_t offset)
{
	return *(_Atomic uint32_t *)(void *)(uring->queues + offset);
}

/* NULL if the program has put a wrong index in the queue. */
static struct uring_submission *submission_at(const struct uring *uring, uint32_t position)
{
	const struct uring_parameters *layout = &uring->layout;
	uint32_t index = position & (layout->sq_entries - 1);
	if (!(layout->flags & SETUP_NO_SQARRAY))
		index = word_at(uring, layout->sq.array + index * sizeof index);
	return index < layout->sq_entries ? &uring->submissions[index] : NULL;
}

static struct uring_completion *completion_at(const struct uring *uring, uint32_t position)
{
	struct uring_completion *first = (void *)(uring->queues + uring->layout.cq.completions);
	return first + (position & (uring->layout.cq_entries - 1));
}

static bool is_plain_epoll_ctl(const struct uring_submission *submission)
{
	return submission && submission->operation == OPERATION_EPOLL_CTL && !submission->flags &&
	       !submission->priority && !submission->operation_flags && !submission->rest[0];
}

/* Whether the batch has only epoll_ctl, and whether all its completions, and no others, will come within the call. */
static bool can_be_served(const struct uring *uring, uint32_t count, uint32_t awaited)
{
	const struct uring_parameters *layout = &uring->layout;
	uint32_t head = word_at(uring, layout->sq.head);
	uint32_t unreaped = word_at(uring, layout->cq.tail) - word_at(uring, layout->cq.head);
	if (count > layout->sq_entries || unreaped > layout->cq_entries - count || awaited > unreaped + count)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (!is_plain_epoll_ctl(submission_at(uring, head + i)))
			return false;
	return true;
}

static int carry_out(const struct uring_submission *request)
{
	const struct epoll_event *event = (const void *)(uintptr_t)request->event;
	int result = shunt_plain_epoll_control(request->set_fd, (int)request->change, (int)request->fd, event);
	return result == NOT_OURS ? sys(SYS_epoll_ctl, request->set_fd, request->change, request->fd, event) : result;
}

/* Only the kernel can advance the queues. So it is given requests that do nothing, and their completions then get the
 * results of our own epoll_ctl. `requests` has room for the batch. */
static int serve(struct uring *uring, int fd, struct uring_submission *requests, uint32_t count)
{
	uint32_t head = word_at(uring, uring->layout.sq.head), first = word_at(uring, uring->layout.cq.tail);
	for (uint32_t i = 0; i < count; i++)
		requests[i] = *submission_at(uring, head + i);
	for (uint32_t i = 0; i < count; i++)
		*submission_at(uring, head + i) = (struct uring_submission){ .user_data = requests[i].user_data };
	int submitted = sys(SYS_io_uring_enter, fd, count, 0, 0, NULL, 0);
	for (uint32_t i = 0; i < count; i++)
		*submission_at(uring, head + i) = requests[i];
	for (uint32_t i = 0; i < count && (int)i < submitted; i++)
		completion_at(uring, first + i)->result = carry_out(&requests[i]);
	return submitted;
}

static int try_to_serve(struct uring *uring, int fd, uint32_t most, uint32_t awaited)
{
	enum { ON_STACK = 16 };
	struct uring_submission few[ON_STACK];
	uint32_t waiting = word_at(uring, uring->layout.sq.tail) - word_at(uring, uring->layout.sq.head);
	uint32_t count = most < waiting ? most : waiting;
	if (!can_be_served(uring, count, awaited))
		return NOT_OURS;
	struct uring_submission *many = count > ON_STACK ? scratch_take(count * sizeof *many) : NULL;
	int result = many || count <= ON_STACK ? serve(uring, fd, many ? many : few, count) : NOT_OURS;
	scratch_give(many);
	return result;
}

int shunt_plain_enter_uring(int fd, unsigned most, unsigned awaited, unsigned flags)
{
	struct tracked *tracked = plain_is_off || (flags & ~(unsigned)ENTER_GETEVENTS) ? NULL : tracked_hold(fd);
	struct uring *uring = (struct uring *)tracked;
	int result = NOT_OURS;
	if (tracked && tracked->kind == TRACKED_URING && !is_polled(uring) &&
	    !atomic_exchange(&uring->is_being_entered, true)) {
		result = try_to_serve(uring, fd, most, flags ? awaited : 0);
		uring->is_being_entered = false;
	}
	if (tracked)
		tracked_release(tracked);
	return result;
}

bool shunt_plain_may_start_requests(int fd, unsigned most, unsigned flags)
{
	return (most || (flags & ENTER_SQ_WAKEUP)) && !plain_is_off && !plain_may_make_no_call() &&
	       ((flags & ENTER_REGISTERED_RING) || sys(SYS_fcntl, fd, F_GETFD) >= 0);
}

static bool has_unseen_ring(void)
{
	static const char wanted[] = "anon_inode:[io_uring]";
	struct listing listing;
	char target[sizeof wanted] = "";
	bool is_found = false;
	listing_open(&listing, AT_FDCWD, "/proc/self/fd");
	for (const char *name; !is_found && (name = listing_next(&listing));)
		is_found = !tracked_peek((int)strtol(name, NULL, 10)) &&
		           sys(SYS_readlinkat, listing.fd, name, target, sizeof target) == sizeof wanted - 1 &&
		           memcmp(target, wanted, sizeof wanted - 1) == 0;
	listing_close(&listing);
	return is_found;
}

static bool is_used_unseen(void)
{
	static uint64_t due_at;
	static bool is_used;
	if (!is_used && time_until(due_at) == 0 && sandbox_allows(SYS_getdents64) && sandbox_allows(SYS_readlinkat)) {
		is_used = has_unseen_ring();
		due_at = deadline_after(TIME_BETWEEN_SEARCHES);
	}
	return is_used;
}

static enum fallback_reason obstacle_of(const struct uring *uring)
{
	if (!is_polled(uring) || !uring->queues)
		return FALLBACK_NONE;
	/* The flag is read first: a request that is queued after that needs io_uring_enter. */
	bool is_asleep = word_at(uring, uring->layout.sq.flags) & SQ_NEED_WAKEUP;
	return word_at(uring, uring->layout.sq.tail) ? DISABLED_IO_URING
	       : is_asleep                           ? FALLBACK_NONE
	                                             : FALLBACK_POLLED_URING;
}

enum fallback_reason uring_obstacle(void)
{
	enum fallback_reason why = is_used_unseen() ? DISABLED_IO_URING : FALLBACK_NONE;
	struct uring *uring;
	for (uint32_t at = 0; !why && (uring = pool_hold_next(&urings, sizeof *uring, &at));) {
		why = obstacle_of(uring);
		tracked_release(&uring->tracked);
	}
	return why;
}
