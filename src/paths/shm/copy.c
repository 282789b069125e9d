#include "paths/shm/copy.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "base/clock.h"

/* The most that one copy counts for, so that a copy which was interrupted cannot decide a trial. */
#define TIME_COUNTED_MAX (20 * MICROSECOND)

struct alternative {
	void (*copy)(char *to, const char *from, size_t size); /* or NULL */
	size_t size_min;                                       /* smaller copies use memcpy */
	/* Chosen if it takes less than this share of the default's time. */
	unsigned percent;
	unsigned first_lap;
};

/* The default method. Unlike the string instruction that libc would use, it is fast at any alignment. */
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
/* Copies with non-temporal stores. A core that shares no cache with ours fetches lines faster from memory than from our
 * cache. */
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

/* In a trial each method has two laps of the largest ring. Only the second lap is timed, since the first pays for the
 * state in which the other method left the caches. */
enum { LAP = MIB, CURRENT_TIMED = 1, CANDIDATE_WARMS, CANDIDATE_TIMED, TRIAL_LAPS, LAPS_BETWEEN_TRIALS = 256 };

/* A relaxed load and store, not an atomic add: these counters guard nothing. */
static uint32_t add_to(_Atomic uint32_t *counter, uint64_t amount)
{
	uint32_t before = atomic_load_explicit(counter, memory_order_relaxed);
	atomic_store_explicit(counter, before + (uint32_t)amount, memory_order_relaxed);
	return before;
}

static uint32_t lap_at(const struct alternative *alternative, uint64_t bytes)
{
	return (uint32_t)((bytes / LAP - alternative->first_lap) % LAPS_BETWEEN_TRIALS);
}

static void choose_method(struct copy_method *method, const struct alternative *alternative)
{
	uint64_t by_default = atomic_exchange(&method->time_by_default, 0),
		 by_alternative = atomic_exchange(&method->time_by_alternative, 0);
	method->uses_alternative = by_alternative * 100 < by_default * alternative->percent;
}

static void copy_by_method(struct copy_method *method, const struct alternative *alternative, char *to,
                           const char *from, size_t size)
{
	if (size < alternative->size_min || !alternative->copy) {
		memcpy(to, from, size);
		return;
	}
	uint32_t bytes = add_to(&method->bytes, size), lap = lap_at(alternative, bytes);
	bool by_alternative = atomic_load_explicit(&method->uses_alternative, memory_order_relaxed) !=
	                      (lap == CANDIDATE_WARMS || lap == CANDIDATE_TIMED);
	uint64_t began = lap == CURRENT_TIMED || lap == CANDIDATE_TIMED ? clock_now() : 0;
	if (by_alternative)
		alternative->copy(to, from, size);
	else
		copy_by_lines(to, from, size);
	if (began)
		add_to(by_alternative ? &method->time_by_alternative : &method->time_by_default,
		       min_size(clock_now() - began, TIME_COUNTED_MAX));
	if (lap == CANDIDATE_TIMED && lap_at(alternative, bytes + size) >= TRIAL_LAPS)
		choose_method(method, alternative);
}

OUT_OF_LINE void copy_large_into_ring(struct copy_method *method, char *to, const char *from, size_t size)
{
	/* Bypassing the cache doubles the time of a reader that shares our cache, which our own timing does not show.
	 * So the alternative must win by a wide margin. */
	static const struct alternative past_cache = { COPY_PAST_CACHE, .size_min = 24 * KIB, .percent = 45 };
	copy_by_method(method, &past_cache, to, from, size);
}

OUT_OF_LINE void copy_large_from_ring(struct copy_method *method, char *to, const char *from, size_t size)
{
	/* The reader's trial runs after the writer's, which would disturb its timings. */
	static const struct alternative by_libc = { copy_by_libc, .size_min = 4000, .percent = 70,
		                                    .first_lap = TRIAL_LAPS + 1 };
	copy_by_method(method, &by_libc, to, from, size);
}
