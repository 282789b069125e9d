#include "core/adapter/checker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/memory_map.h"
#include "base/pages.h"
#include "base/sandbox.h"
#include "core/adapter/queue_pair.h"
#include "core/adapter/unpinned.h"

#define HOLD_TIME MILLISECOND

enum { EXIT_FINDING = 97, FINDINGS_MAX = 100 };
/* A region's `faults_at_check`, if its pages could not be marked or have been reported. */
enum { NOT_MARKED = -1 };

#define finding(call, format, ...) report("shunt0: check: %s: " format, call, __VA_ARGS__)

static __attribute__((format(printf, 1, 2))) void report(const char *format, ...)
{
	static _Atomic unsigned findings;
	char text[400];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	const unsigned count = ++findings;
	/* The program's own output says how far it had come. */
	if (ftrylockfile(stdout) == 0) {
		fflush(stdout);
		funlockfile(stdout);
	}
	if (count <= FINDINGS_MAX)
		log_report("%s%s", text, count == FINDINGS_MAX ? " (later findings are not shown)" : "");
	if (settings()->check_mode == CHECK_FAIL)
		sys(SYS_exit_group, EXIT_FINDING);
}

/* FNV-1a, by words. */
static uint64_t add_to_sum(uint64_t sum, const char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof sum) {
		uint64_t word = 0;
		memcpy(&word, bytes + at, min_size(size - at, sizeof word));
		sum = (sum ^ word) * UINT64_C(0x100000001b3);
	}
	return sum;
}

/* A buffer may have bytes that were never set, and valgrind would report each comparison of their sum. It takes what
 * the kernel has copied to be set. */
static uint64_t copy_by_kernel(uint64_t word)
{
	const struct iovec place = { &word, sizeof word };
	if (sandbox_allows(SYS_process_vm_readv))
		sys(SYS_process_vm_readv, process_id(), &place, 1, &place, 1);
	return word;
}

/* 0 for a request that reads no buffer, or whose keys are wrong. */
static uint64_t sum_of(const struct queue_pair *pair, const struct request *request)
{
	struct iovec pieces[ADAPTER_SGE_MAX];
	size_t count = 0;
	uint64_t sum = 1;
	if ((request->flags & IBV_SEND_INLINE) || request_is_answered_with_data(request) ||
	    request_gather(pair, request, 0, request->size, pieces, &count))
		return 0;
	for (size_t i = 0; i < count; i++)
		sum = add_to_sum(sum, pieces[i].iov_base, pieces[i].iov_len);
	return copy_by_kernel(sum);
}

static struct posted_sum *sum_at(const struct queue_pair *pair, uint32_t position)
{
	return &pair->checks.sums[position & pair->requester.mask];
}

void check_hold_requests(struct queue_pair *pair, uint32_t end)
{
	for (uint32_t at = pair->requester.posted; at != end; at++) {
		*sum_at(pair, at) = (struct posted_sum){ sum_of(pair, request_at(pair, at)), adapter.writes };
		if (!sum_at(pair, at)->sum || list_linked(&pair->checks.in_held) ||
		    (!service_timer_is_running(&adapter.hold_timer) &&
		     service_timer_start(&adapter.hold_timer, deadline_after(HOLD_TIME)) != 0))
			continue;
		pair->checks.held_from = at;
		list_append(&adapter.held, &pair->checks.in_held);
	}
}

void check_release_held(void)
{
	list_for_each(node, &adapter.held) {
		list_remove(node);
		queue_pair_schedule(container_of(node, struct queue_pair, checks.in_held));
	}
}

void check_hold_expired(struct service_timer *timer)
{
	(void)timer;
	adapter_enter_unbiased(NULL);
	check_release_held();
	adapter_leave();
}

/* Programs such as the ping-pongs receive into the buffer that they send from, so a sum counts only if the device
 * itself has written nothing since. */
bool check_lets_start(struct queue_pair *pair)
{
	const uint32_t position = pair->requester.next;
	const struct request *request = request_at(pair, position);
	struct posted_sum *posted = sum_at(pair, position);
	if (list_linked(&pair->checks.in_held) && position == pair->checks.held_from)
		return false;
	const uint64_t now = posted->sum && posted->writes == adapter.writes ? sum_of(pair, request) : 0;
	if (now && now != posted->sum)
		finding("ibv_post_send",
		        "the buffer of the request with wr_id %#jx on queue pair %#x changed before its completion; a "
		        "device may read it until then",
		        (uintmax_t)request->id, pair->public.qp_num);
	posted->sum = 0;
	return true;
}

static long page_faults(void)
{
	struct rusage usage = { 0 };
	sys(SYS_getrusage, RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

/* MADV_DONTDUMP serves as the mark: it belongs to the mapping, shows in smaps, and no usual advice undoes it. */
static bool advise(struct page_range pages, int advice)
{
	return sys(SYS_madvise, pages.begin, pages.end - pages.begin, advice) == 0;
}

static struct page_range pages_of(const struct keyed_region *region)
{
	return pages_around(region->public.addr, region->public.length);
}

void check_mark_region(struct keyed_region *region)
{
	const bool is_marked = !(region->rights & IBV_ACCESS_ON_DEMAND) && advise(pages_of(region), MADV_DONTDUMP);
	region->faults_at_check = is_marked ? page_faults() : NOT_MARKED;
}

static void find_held_request(const struct keyed_region *region)
{
	list_for_each(node, &adapter.held) {
		const struct queue_pair *pair = container_of(node, struct queue_pair, checks.in_held);
		const struct request *request = request_at(pair, pair->checks.held_from);
		if (request->list[0].lkey == region->public.lkey)
			finding("ibv_dereg_mr",
			        "the region with lkey %#x is withdrawn before the completion of the request with wr_id "
			        "%#jx on queue "
			        "pair %#x; a device may read it until then",
			        region->public.lkey, (uintmax_t)request->id, pair->public.qp_num);
	}
}

/* A mark that stayed would split the mapping for good, which mremap refuses. */
void check_withdraw_region(const struct keyed_region *region)
{
	const struct page_range pages = pages_of(region);
	find_held_request(region);
	if (region->rights & IBV_ACCESS_ON_DEMAND)
		return;
	advise(pages, MADV_DODUMP);
	for (size_t handle = 0; handle < keys_end(); handle++) {
		const struct keyed_region *other = key_at(handle);
		if (other && other != region && !other->is_window && other->faults_at_check != NOT_MARKED &&
		    pages_of(other).begin < pages.end && pages_of(other).end > pages.begin)
			advise(pages_of(other), MADV_DONTDUMP);
	}
}

static bool has_lost_mark(const char *place, size_t size)
{
	struct map_reader reader;
	struct map_entry entry = { 0 };
	bool has_lost = false, is_in_range = false;
	map_reader_begin(&reader, map_open("smaps"));
	while (!has_lost && map_next_line(&reader)) {
		const char *flags = map_field(&reader, "VmFlags:");
		if (flags)
			has_lost = is_in_range && !strstr(flags, " dd");
		else if (map_parse(&reader, &entry) && entry.begin >= (uintptr_t)place + size)
			break;
		else if (entry.end)
			is_in_range = entry.end > (uintptr_t)place;
		entry.end = 0;
	}
	sys_close(reader.fd);
	return has_lost;
}

/* Reading smaps is slow, and new pages cannot have been used without a fault. A registration cache may keep a region
 * whose memory has gone, so only a use of it is a finding. */
bool check_region_is_unchanged(struct keyed_region *region, char *place, size_t size)
{
	const bool is_mapped = unpinned_fault_in(place, size, false) != -EFAULT;
	const long faults = page_faults();
	if (region->faults_at_check == NOT_MARKED || size == 0 || (is_mapped && faults == region->faults_at_check))
		return is_mapped;
	region->faults_at_check = faults;
	if (is_mapped && !has_lost_mark(region->public.addr, region->public.length))
		return true;
	region->faults_at_check = NOT_MARKED;
	finding("ibv_reg_mr",
	        "the region with rkey %#x is used after its %zu bytes at %p were %s; a device would reach the old "
	        "pages, so "
	        "deregister memory before it is freed",
	        region->public.rkey, region->public.length, region->public.addr,
	        is_mapped ? "unmapped and mapped again" : "unmapped");
	return is_mapped;
}

void check_path_mtu(struct queue_pair *pair, enum ibv_mtu peers)
{
	enum { HALF_THE_LEAST = 128 };
	if (!peers || peers == pair->attributes.path_mtu || pair->checks.has_reported_mtu)
		return;
	pair->checks.has_reported_mtu = true;
	finding("ibv_modify_qp",
	        "queue pair %#x has a path_mtu of %d bytes, and its peer %#x of %d; a device refuses a message that is "
	        "longer "
	        "than the smaller, so both ends must set the same",
	        pair->public.qp_num, HALF_THE_LEAST << pair->attributes.path_mtu, pair->attributes.dest_qp_num,
	        HALF_THE_LEAST << peers);
}

void check_found_swapped_key(const struct keyed_region *region, bool is_remote)
{
	finding(is_remote ? "ibv_post_send at a peer" : "ibv_post_send or ibv_post_recv",
	        "the %s of the region at %p (lkey %#x, rkey %#x) is used as an %s; the two are equal only on some "
	        "devices",
	        is_remote ? "lkey" : "rkey", region->public.addr, region->public.lkey, region->public.rkey,
	        is_remote ? "rkey" : "lkey");
}

/* A channel that does not block is in an event loop, which has other reasons to poll. */
void check_found_unpolled_queue(const struct ibv_cq *queue)
{
	if (!(sys(SYS_fcntl, queue->channel->fd, F_GETFL) & O_NONBLOCK))
		finding("ibv_get_cq_event",
		        "the program slept on completion queue %p, which held a completion when it was armed; some "
		        "devices "
		        "raise no event for that, so poll again after ibv_req_notify_cq",
		        (const void *)queue);
}

static void report_objects_left(int status, void *unused)
{
	(void)unused;
	const unsigned *left = adapter.objects;
	if (status != EXIT_SUCCESS || memcmp(left, (const unsigned[OBJECT_KINDS]){ 0 }, sizeof adapter.objects) == 0)
		return;
	finding("exit",
	        "%u queue pairs, %u shared receive queues, %u completion queues, %u regions and %u protection domains "
	        "are "
	        "left; destroy each, or a long run will use up the device",
	        left[OBJECT_QUEUE_PAIR], left[OBJECT_SHARED_QUEUE], left[OBJECT_COMPLETION_QUEUE], left[OBJECT_REGION],
	        left[OBJECT_DOMAIN]);
}

/* A handler that is registered as the library is loaded runs after every destructor, which may free objects. */
void check_install(void)
{
	on_exit(report_objects_left, NULL);
}
