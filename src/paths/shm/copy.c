#include "paths/shm/copy.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "base/clock.h"

/* So that one copy which was interrupted cannot decide a contest. */
#define TIME_COUNTED_MAX (20 * MICROSECOND)

struct challenge {
	void (*copy)(char *to, const char *from, size_t size); /* or NULL */
	size_t size_min;                                       /* below which libc does it */
	unsigned percent;                                      /* of the usual method's time, below which it wins */
	unsigned first_lap;
};

/* The usual method. Unlike the string instruction that libc would use, it is fast at any alignment. */
static void copy_by_lines(char *to, const char *from, size_t size)
{
	memcpy(to, from, CACHE_LINE);
	for (size_t at = CACHE_LINE - (uintptr_t)to % CACHE_LINE; at + CACHE_LINE <= size; at += CACHE_LINE) {
		memcpy(to + at, from + at, CACHE_LINE);
		keep_private(to + at); /* or the compiler would make the loop a call of memcpy */
	}
	memcpy(to + size - CACHE_LINE, from + size - CACHE_LINE, CACHE_LINE);
}

static void copy_by_libc(char *to, const char *from, size_t size)
{
	memcpy(to, from, size);
}

#if defined(__x86_64__)
/* A core that shares no cache with ours fetches lines faster from memory than from us. */
static void copy_past_cache(char *to, const char *from, size_t size)
{
	size_t at = -(uintptr_t)to % CACHE_LINE;
	copy_bytes(to, from, at);
	for (; at + CACHE_LINE <= size; at += CACHE_LINE)
#pragma GCC unroll 4
		for (size_t part = at; part < at + CACHE_LINE; part += sizeof(__m128i))
			_mm_stream_si128((void *)(to + part), _mm_loadu_si128((const void *)(from + part)));
	copy_bytes(to + at, from + at, size - at);
	_mm_sfence(); /* without which the header's release would not cover these stores */
}
#define COPY_PAST_CACHE copy_past_cache
#else
#define COPY_PAST_CACHE NULL
#endif

/* In a contest each method has two laps of the largest ring. Only the second is timed, since the first pays for the
 * state in which the other method left the caches. */
enum { LAP = MIB, HOLDER_TIMED = 1, CHALLENGER_WARMS, CHALLENGER_TIMED, CONTEST_LAPS, LAPS_BETWEEN_CONTESTS = 256 };

/* Relaxed, and not one step: a habit guards nothing. */
static uint32_t add_to(_Atomic uint32_t *counter, uint64_t amount)
{
	uint32_t before = atomic_load_explicit(counter, memory_order_relaxed);
	atomic_store_explicit(counter, before + (uint32_t)amount, memory_order_relaxed);
	return before;
}

static uint32_t lap_at(const struct challenge *challenge, uint64_t bytes)
{
	return (uint32_t)((bytes / LAP - challenge->first_lap) % LAPS_BETWEEN_CONTESTS);
}

static void judge(struct copy_method *habit, const struct challenge *challenge)
{
	uint64_t by_usual = atomic_exchange(&habit->time_by_usual, 0),
		 by_other = atomic_exchange(&habit->time_by_other, 0);
	habit->other_has_won = by_other * 100 < by_usual * challenge->percent;
}

static void copy_by_method(struct copy_method *habit, const struct challenge *challenge, char *to, const char *from,
                           size_t size)
{
	if (size < challenge->size_min || !challenge->copy) {
		memcpy(to, from, size);
		return;
	}
	uint32_t bytes = add_to(&habit->bytes, size), lap = lap_at(challenge, bytes);
	bool by_other = atomic_load_explicit(&habit->other_has_won, memory_order_relaxed) !=
	                (lap == CHALLENGER_WARMS || lap == CHALLENGER_TIMED);
	uint64_t began = lap == HOLDER_TIMED || lap == CHALLENGER_TIMED ? clock_now() : 0;
	if (by_other)
		challenge->copy(to, from, size);
	else
		copy_by_lines(to, from, size);
	if (began)
		add_to(by_other ? &habit->time_by_other : &habit->time_by_usual,
		       min_size(clock_now() - began, TIME_COUNTED_MAX));
	if (lap == CHALLENGER_TIMED && lap_at(challenge, bytes + size) >= CONTEST_LAPS)
		judge(habit, challenge);
}

OUT_OF_LINE void copy_large_into_ring(struct copy_method *habit, char *to, const char *from, size_t size)
{
	/* It doubles the time of a reader that shares our cache, which does not show in ours. Hence the margin. */
	static const struct challenge past_cache = { COPY_PAST_CACHE, .size_min = 24 * KIB, .percent = 45 };
	copy_by_method(habit, &past_cache, to, from, size);
}

OUT_OF_LINE void copy_large_from_ring(struct copy_method *habit, char *to, const char *from, size_t size)
{
	/* After the writer's contest, which would spoil ours. */
	static const struct challenge by_libc = { copy_by_libc, .size_min = 4000, .percent = 70,
		                                  .first_lap = CONTEST_LAPS + 1 };
	copy_by_method(habit, &by_libc, to, from, size);
}
