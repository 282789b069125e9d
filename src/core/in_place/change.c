#include "core/in_place/change.h"

#include "base/bytes.h"
#include "base/log.h"
#include "base/service.h"
#include "base/sys.h"
#include "base/threads.h"

atomic_bool sharing_is_enabled;
unsigned speculations_left = SPECULATIONS_MAX;

/* Measured against an access by the kernel: two copies of each page, and the reading of /proc. */
enum { USES_AN_AREA = 256, BYTES_A_USE = KIB };

uint64_t cost_of_sharing(struct page_range range)
{
	return USES_AN_AREA + (uint64_t)(range.end - range.begin) / BYTES_A_USE;
}

/* The caller may hold a lock that the service thread wants, so the control lock is only tried. */
bool change_begin(struct mapping_change *change, uint64_t patience)
{
	if (sys(SYS_getpid) != process_id())
		return false;
	signals_block(&change->signals);
	change->has_control = !thread_is_service && control_try_lock(patience);
	change->is_alone = false;
	if (!areas_lock()) {
		if (change->has_control)
			control_unlock();
		signals_restore(&change->signals);
		return false;
	}
	if (change->has_control && service_hold(patience) && !(change->is_alone = is_only_program_thread_now()))
		service_let_go();
	return true;
}

void change_end(struct mapping_change *change)
{
	if (change->is_alone)
		service_let_go();
	areas_unlock();
	if (change->has_control)
		control_unlock();
	signals_restore(&change->signals);
}

/* One area that was not worth sharing ends speculation, so that buffers which are used once cost nothing more. */
bool change_end_area(const struct mapping_change *change, struct area *area, bool is_pressing)
{
	const struct page_range range = area->range;
	if (!area_end(area, change->is_alone, is_pressing))
		return false;
	speculations_left = area->uses >= cost_of_sharing(range) ? SPECULATIONS_MAX : 0;
	log_line(LOG_INFO, "the %td bytes at %p are private again", range.end - range.begin, (void *)range.begin);
	return true;
}
